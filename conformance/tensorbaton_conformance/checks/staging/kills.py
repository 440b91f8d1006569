"""The `survives_kills` capability: processes that hold a map are killed."""

import contextlib
import itertools
import mmap
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...contracts.staging import StagingMap
from .. import Link, Process, Trial, Violation, check, expect, expect_equal, shown
from ._processes import SMALL, Waiter, dismiss, entry, put_all, require_whole, shared_map, within_patience

_T = TypeVar("_T")
_NEEDS = ["processes", "survives_kills"]
_LAST = 10**9  # a key that ends a consumer


def _peer_lost(trial: Trial) -> type[Exception]:
    kind: type[Exception] = getattr(trial.impl, "PeerLost", ConnectionError)
    return kind


def _undeterred(trial: Trial, function: Callable[..., _T], *arguments: Any) -> _T:
    lost = _peer_lost(trial)
    while True:
        with contextlib.suppress(lost):
            return function(*arguments)


def _pass_through(trial: Trial, staging: StagingMap, keys: range, capacity: int) -> list[int]:
    """Drain the map, and then fill all its room with these keys and drain it again. Gives the keys found first."""
    found = [require_whole(*_undeterred(trial, staging.get), SMALL) for _ in range(staging.size())]
    for start in range(0, len(keys), capacity):
        batch = list(keys[start : start + capacity])
        for key in batch:
            _undeterred(trial, staging.put, key, entry(key, SMALL))
        got = [require_whole(*_undeterred(trial, staging.get), SMALL) for _ in batch]
        expect_equal(sorted(got), batch, "the keys of the entries put after the kill")
    return found


def _expect_usable(trial: Trial, staging: StagingMap, capacity: int, after: str) -> list[int]:
    keys = range(_LAST + 1, _LAST + 1 + 2 * capacity)
    expected = f"the map to have all its room, and to pass entries, after {after}"
    return within_patience(trial, expected, _pass_through, trial, staging, keys, capacity)  # type: ignore[no-any-return]


@check("staging.killed-waiter-holds-nobody-up", "safety", needs=_NEEDS)
def killed_waiter_holds_nobody_up(trial: Trial) -> None:
    """A process that is killed while it waits, in a get or a put, takes no entry, room or turn with it."""
    staging = shared_map(trial, 3)
    Waiter(trial, staging, "get").process.kill()
    expect_equal(_expect_usable(trial, staging, 3, "a waiting consumer was killed"), [], "the keys found")
    if trial.claims("capacity"):
        put_all(trial, None, staging, range(3), SMALL)
        Waiter(trial, staging, "put", 3, entry(3, SMALL)).process.kill()
        found = _expect_usable(trial, staging, 3, "a waiting producer was killed")
        expect_equal(sorted(set(found) - {3}), [0, 1, 2], "the keys that were put before")


def _hold(trial: Trial, link: Link, staging: StagingMap) -> None:
    link.send()
    link.receive()


def _holder(trial: Trial, staging: StagingMap) -> Process:
    holder = trial.process(_hold, staging, method="fork")
    holder.receive()
    return holder


@check("staging.kills-are-heard", "safety", needs=_NEEDS)
def kills_are_heard(trial: Trial) -> None:
    """When a holder is killed, each other's wait raises `PeerLost`, once. A holder that exits ends no wait."""
    staging, lost = shared_map(trial), _peer_lost(trial)
    victim, leaver, waiter = _holder(trial, staging), _holder(trial, staging), Waiter(trial, staging, "get")
    dismiss(leaver)
    victim.kill_unnoticed()
    outcome = waiter.outcome("a get that waits in another process to raise, since a holder was killed")
    expect(
        str(outcome).startswith(f"{lost.__name__}:") or lost is ConnectionError,
        f"the get that waited to raise {lost.__name__}",
        f"it gave {shown(outcome)}",
    )
    dismiss(waiter.process)
    error = trial.start("the next get", staging.get).wait("the next get to raise, since a holder was killed")
    expect(isinstance(error, lost), f"the next get to raise {lost.__name__}", shown(error))
    again = trial.park("a get after the one that heard of the kill", staging.get)
    staging.put(1, entry(1))
    require_whole(*again.result("that get to return an entry"))


def _ledger(*shape: int) -> NDArray[np.uint8]:
    """Zeros that forked processes share."""
    return np.ndarray(shape, np.uint8, mmap.mmap(-1, int(np.prod(shape))))


def _die_at(trial: Trial, link: Link, staging: StagingMap, done: Any, place: int | None) -> int:
    """Before that line of those that its calls run. Returns how many there were, if it lives."""
    places, entries = itertools.count(), [(key, entry(key, SMALL)) for key in (2, 3)]

    def on_line(*_: object) -> Any:
        if next(places) == place:
            os.kill(os.getpid(), signal.SIGKILL)
        return on_line

    sys.settrace(on_line)
    for step, (key, values) in enumerate(entries):
        staging.put(key, values)
        done[2 * step] = 1
        done[2 * step + 1] = 1 + staging.get()[0]
    sys.settrace(None)
    return next(places)


@check("staging.killed-call-loses-nothing-else", "safety", needs=_NEEDS)
def killed_call_loses_nothing_else(trial: Trial) -> None:
    """Wherever in a put or get its process is killed, no other entry is lost, torn or doubled, and no room."""

    def play(place: int | None) -> Process:
        staging, done = shared_map(trial, 3), _ledger(4)
        put_all(trial, None, staging, [5, 7], SMALL)
        victim = trial.process(_die_at, staging, done, place, method="fork")
        victim.wait("the process to make its calls")
        found = _expect_usable(
            trial, staging, 3, f"a process was killed after {np.count_nonzero(done)} calls"
        )
        found += [int(key) - 1 for key in done[1::2] if key]
        surely = {5, 7, *itertools.compress((2, 3), done[::2])}
        in_a_get = np.count_nonzero(done) % 2
        if len(set(found)) < len(found) or len(surely - set(found)) > in_a_get or set(found) - {2, 3, 5, 7}:
            raise Violation(
                f"keys {sorted(surely)} to come out once, but for one in a killed get", str(found)
            )
        return victim

    places = trial.rng.permutation(play(None).returned("the calls to return"))
    for place in places if trial.full else places[:40]:
        trial.advance()
        play(int(place)).kill()


def _produce(trial: Trial, link: Link, staging: StagingMap, put: Any, keys: range) -> None:
    for key in keys:
        if not put[key]:
            put[key] = 1
            _undeterred(trial, staging.put, key, entry(key, SMALL))
            put[key] = 2
    link.receive()


def _consume(trial: Trial, link: Link, staging: StagingMap, got: Any) -> None:
    while (key := require_whole(*_undeterred(trial, staging.get), SMALL)) != _LAST:
        got[key] += 1


@check("staging.kills-lose-nothing", "safety", needs=_NEEDS)
def kills_lose_nothing(trial: Trial) -> None:
    """Producers and consumers are killed at random: 20 times in 10,000 entries, or 200 in a million in a full run.

    Only an entry that a killed call had in hand may be lost, and none is torn or doubled.
    """
    count, kills = (1_000_000, 200) if trial.full else (10_000, 20)
    staging, put, got = shared_map(trial, 4), _ledger(count), _ledger(2, count)

    def start(role: int) -> Process:
        if role < 2:
            return trial.process(_consume, staging, got[role], method="fork", name="a consumer")
        keys = range(role - 2, count, 2)
        return trial.process(_produce, staging, put, keys, method="fork", name="a producer")

    def wait_for(goal: int) -> None:
        while (begun := np.count_nonzero(put)) < goal:
            trial.advance()
            expected = f"entries to pass after {len(victims)} kills"
            trial.until(
                lambda: np.count_nonzero(put) > begun or any(map(Process.has_news, processes)), expected
            )
            for process in filter(Process.has_news, processes):
                process.receive(expected)

    processes, victims = list(map(start, range(4))), list[int]()
    for goal in np.sort(trial.rng.integers(count, size=kills)):
        wait_for(goal)
        victims.append(role := int(trial.rng.integers(4)))
        processes[role].kill()
        processes[role] = start(role)
    wait_for(count)
    dismiss(*processes[2:])
    trial.until(lambda: not staging.size(), "the consumers to drain the map")
    consumers = processes[:2]
    while consumers:
        within_patience(trial, "a last put", _undeterred, trial, staging.put, _LAST, entry(_LAST, SMALL))
        trial.until(lambda: any(map(Process.has_news, consumers)), "a consumer to get the last entry")
        consumers.remove(done := next(filter(Process.has_news, consumers)))
        done.result("the consumers to drain the map")
    times, in_hand = got.sum(axis=0), sum(role < 2 for role in victims)
    expect_equal(np.flatnonzero(times > 1).tolist(), [], "the keys that came out twice")
    lost = np.flatnonzero((put == 2) & (times == 0)).tolist()
    expect(len(lost) <= in_hand, f"at most an entry lost for each of {in_hand} killed consumers", shown(lost))
    expect_equal(_expect_usable(trial, staging, 4, f"{kills} kills"), [], "the keys that were left")
