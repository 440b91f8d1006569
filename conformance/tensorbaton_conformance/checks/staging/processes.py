"""The `processes` capability: one map, held by several processes."""

import collections
import contextlib
import gc
import os
import shutil
from typing import Any

import numpy as np

from ...contracts.staging import StagingMap
from .. import SHARED_MEMORY, Link, NotRun, Trial, check, expect, expect_equal, poll_until
from .._private_folder import use_private_folder
from ._processes import (
    LENGTHS,
    SMALL,
    Waiter,
    dismiss,
    entry,
    get_all,
    put_all,
    put_all_and_stay,
    require_whole,
    shared_map,
    taken,
    within_patience,
)

_MIB = 2**20


def _answer(trial: Trial, link: Link, there: StagingMap, back: StagingMap, count: int) -> None:
    for _ in range(count):
        key = require_whole(*there.get())
        back.put(key + count, entry(key + count))
    link.send()
    link.receive()


def _there_and_back(trial: Trial, method: str) -> None:
    there, back, count = shared_map(trial), shared_map(trial), 30
    child = trial.process(_answer, there, back, count, method=method, name=f"a {method} child")
    puts = trial.start("the puts", put_all, trial, None, there, range(count))
    answers = trial.start("the gets", get_all, trial, None, back, count)
    child.receive(f"a {method} child to get {count} entries, and to put as many")
    puts.result("the puts to return")
    keys = sorted(answers.result(f"the entries that a {method} child put to arrive"))
    expect_equal(keys, list(range(count, 2 * count)), "the keys that came back")
    dismiss(child)


@check("staging.entries-cross-processes", "safety", needs=["processes"], basic=True)
def entries_cross_processes(trial: Trial) -> None:
    """Entries of varying shape pass both ways between a process and a child that it forks."""
    _there_and_back(trial, "fork")


@check("staging.map-can-be-sent", "safety", needs=["processes"])
def map_can_be_sent(trial: Trial) -> None:
    """They do so too with a spawn or forkserver child, which gets the map as an argument."""
    for method in ("spawn", "forkserver"):
        _there_and_back(trial, method)


def _consume(trial: Trial, link: Link, staging: StagingMap, count: int) -> list[int]:
    recent: collections.deque[Any] = collections.deque(maxlen=3)
    keys = []
    for _ in range(count):
        recent.append(staging.get())
        keys.append(require_whole(*recent[-1]))
        require_whole(recent[0][0], recent[0][1], when="while later ones are got")
        trial.advance()
    return keys


@check("staging.processes-lose-nothing", "safety", needs=["processes"])
def processes_lose_nothing(trial: Trial) -> None:
    """Three producers and three consumers, each a process, lose, double and mix up no entry."""
    staging, each = shared_map(trial, 4), 20_000 if trial.full else 600
    shares = [range(first, 3 * each, 3) for first in range(3)]
    producers = [trial.process(put_all_and_stay, staging, keys, method="fork") for keys in shares]
    consumers = [trial.process(_consume, staging, each, method="fork") for _ in shares]
    for consumer in consumers:
        consumer.patience = None  # each reports its own progress
    got = trial.together([consumer.result for consumer in consumers], "the consumers to get every entry")
    lost = set(range(3 * each)).difference(*got)
    expect(not lost, "each key to be taken once", f"others were taken in place of {sorted(lost)[:10]}")
    dismiss(*producers)


def _look_later(trial: Trial, link: Link, held: list[tuple[int, Any]]) -> None:
    link.receive()
    for key, arrays in held:
        require_whole(key, arrays, when="in a process that was forked while it was held")


@check("staging.results-outlast-later-entries", "safety", needs=["processes"])
def results_outlast_later_entries(trial: Trial) -> None:
    """What a get returned stays as it is while anyone holds it, or a slice of it, or a forked copy of it."""
    staging, count = shared_map(trial, 2), len(LENGTHS)
    producer = trial.process(put_all_and_stay, staging, range(12 * count), method="fork")
    with trial.expecting("the entries to arrive"):
        inherited = [staging.get() for _ in range(count)]
        heir = trial.process(_look_later, inherited, method="fork")
        inherited.clear()
        held = [staging.get() for _ in range(count)]
        slices = [(key, arrays[0][1:]) for key, arrays in (staging.get() for _ in range(count))]
        gc.collect()
    taken(trial, staging, 9 * count, "they were put")
    dismiss(heir, producer)
    del staging, heir, producer
    gc.collect()
    for key, arrays in held:
        require_whole(key, arrays, when="after later entries have passed, and the map is gone")
    for key, part in slices:
        expect_equal(part, entry(key)[0][1:], f"a slice of entry {key}, after later entries have passed")


@check("staging.entries-outlive-their-producer", "safety", needs=["processes"])
def entries_outlive_their_producer(trial: Trial) -> None:
    """Entries can be taken after the process that put them has exited."""
    staging = shared_map(trial)
    trial.process(put_all, staging, range(3), SMALL, method="fork").result(
        "a child to put 3 entries and exit"
    )
    expect_equal(taken(trial, staging, 3, "their producer put them", SMALL), [0, 1, 2], "the keys")


@check("staging.capacity-spans-processes", "behaviour", needs=["processes", "capacity"])
def capacity_spans_processes(trial: Trial) -> None:
    """A put waits while other processes' entries fill the map, until a get in another process makes room."""
    staging = shared_map(trial, 2)
    waiter = trial.process(_put_when_told, staging, method="fork")
    put_all(trial, None, staging, [0, 1], SMALL)
    waiter.send()
    waiter.receive("a third put to wait")
    expect_equal(taken(trial, staging, 3, "the first get made room", SMALL), [0, 1, 2], "the keys")
    dismiss(waiter)


def _put_when_told(trial: Trial, link: Link, staging: StagingMap) -> None:
    link.receive()
    put = trial.park("a put on a map that another process has filled", staging.put, 2, entry(2, SMALL))
    link.send()
    put.result("the put to return once there is room")
    link.receive()


@check("staging.close-reaches-processes", "safety", needs=["processes", "close"])
def close_reaches_processes(trial: Trial) -> None:
    """A close ends a get that waits in another process, and the error given to it is named there."""
    staging = shared_map(trial)
    waiter = Waiter(trial, staging, "get")
    staging.close(LookupError("the reason"))
    outcome = waiter.outcome("the get to raise")
    expect("the reason" in str(outcome), "the get to raise the error given to close", str(outcome))
    dismiss(waiter.process)


def _require_private_folder(trial: Trial, size: str = "256m") -> None:
    if not use_private_folder(trial, size):
        raise NotRun("this machine allows no mount namespace, in which to watch the shared-memory folder")


def _leave_entries_behind(trial: Trial, link: Link) -> None:
    staging = shared_map(trial)
    producer = trial.process(put_all_and_stay, staging, range(5), SMALL, method="fork")
    taken(trial, staging, 3, "they were put", SMALL)
    dismiss(producer)


@check("staging.processes-leave-nothing", "safety", needs=["processes"])
def processes_leave_nothing(trial: Trial) -> None:
    """No shared memory is left when a program has ended, though it never closed or drained its map."""
    _require_private_folder(trial)
    before = set(os.listdir(SHARED_MEMORY))
    trial.process(_leave_entries_behind, fresh=True).result("the program to end")
    # A helper process may remove them a moment later.
    poll_until(lambda: set(os.listdir(SHARED_MEMORY)) <= before, trial.patience / 5)
    expect_equal(sorted(set(os.listdir(SHARED_MEMORY)) - before), [], f"the files left in {SHARED_MEMORY}")


def _put_ever_larger(trial: Trial, link: Link, staging: StagingMap) -> None:
    while (key := link.receive()) is not None:
        staging.put(key, [np.full(60_000 + 500 * key, key), np.array(key)])


@check("staging.shared-memory-is-given-back", "safety", needs=["processes"])
def shared_memory_is_given_back(trial: Trial) -> None:
    """The shared memory of entries that are gone is reused or freed, though no two have the same size."""
    _require_private_folder(trial, "512m")
    staging = shared_map(trial, 2)
    producer = trial.process(_put_ever_larger, staging, method="fork")
    with trial.expecting("each entry to arrive"):
        for key in trial.rounds(200, 200):
            producer.send(key)
            expect_equal(int(staging.get()[0]), key, "the key")
    used = shutil.disk_usage(SHARED_MEMORY).used / _MIB
    expect(
        used < 60,
        "a small part of the 167 MiB that passed, one entry at a time, to be in use",
        f"{used:.0f} MiB",
    )
    producer.send(None)
    producer.result()


def _overfill(trial: Trial, link: Link) -> None:
    _require_private_folder(trial, "24m")
    staging, accepted = shared_map(trial), [0, 1, 2]
    put_all(trial, link, staging, accepted)
    with open(SHARED_MEMORY / "filler", "wb", buffering=0) as filler, contextlib.suppress(OSError):
        while filler.write(bytes(_MIB)):
            pass
    for key in (8, 10, 16):
        with contextlib.suppress(OSError), trial.expecting("a put to return or to raise OSError"):
            staging.put(key, entry(key))
            accepted.append(key)
    expect_equal(taken(trial, staging, len(accepted), "their puts returned"), accepted, "the keys")
    os.unlink(SHARED_MEMORY / "filler")
    within_patience(trial, "a put to return once there is room", staging.put, 18, entry(18))
    expect_equal(taken(trial, staging, 1, "its put returned"), [18], "the key")


@check("staging.full-filesystem-is-refused", "safety", needs=["processes"])
def full_filesystem_is_refused(trial: Trial) -> None:
    """When shared memory is full, a put raises `OSError` or its entry arrives, and so do those put before."""
    process = trial.process(_overfill, name="the process that put the entries")
    process.patience = 3 * trial.patience
    process.result("every entry to arrive whose put returned")
