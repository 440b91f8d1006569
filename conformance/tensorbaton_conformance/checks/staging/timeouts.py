"""Waits that end early, by a timeout or by Ctrl-C, and must then have done nothing."""

import itertools
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ...workers.idle import sleep_mark
from .. import Race, Threads, Trial, Violation, check, expect, expect_equal, expect_raises, search
from ._maps import WordMap, if_claimed, numbered, results


def _expect_timeout(trial: Trial, name: str, call: Callable[..., object], seconds: float = 0.02) -> None:
    with trial.expecting(expected := f"{name} with timeout={seconds} to raise TimeoutError"):
        began = time.monotonic()
        expect_raises(partial(call, timeout=seconds), expected, TimeoutError)
        waited = time.monotonic() - began
    expect(waited >= 0.8 * seconds, f"{name} to wait for its {seconds} s", f"it gave up after {waited:.3f} s")


@check("staging.waits-time-out", "behaviour", needs=["capacity", "timeout"])
def waits_time_out(trial: Trial) -> None:
    """A call that has waited for its timeout raises TimeoutError; one that need not wait succeeds at 0."""
    staging = WordMap(trial, capacity=1)
    for seconds in (0.05, 0):
        _expect_timeout(trial, "get() on an empty map", staging.get, seconds)
        staging.put(1, "v1", timeout=seconds)
        _expect_timeout(trial, "a put into a full map", partial(staging.put, 2, "v2"), seconds)
        if trial.claims("keyed"):
            _expect_timeout(trial, "a get of a missing key", partial(staging.get, 3), seconds)
            _expect_timeout(trial, "a peek at a missing key", partial(staging.peek, 3), seconds)
        expect_equal(staging.get(timeout=seconds), (1, "v1"), "the result of get() with an entry there")
    get = trial.park("a get with a long timeout", staging.get, timeout=3600)
    staging.put(4, "v4")
    expect_equal(results([get], "a put came in time"), numbered([4]), "its result")


@check("staging.timed-out-call-changes-nothing", "safety", needs=["capacity", "timeout"])
def timed_out_call_changes_nothing(trial: Trial) -> None:
    """A get that timed out takes no later entry, and a put that timed out never arrives or keeps room."""
    staging = WordMap(trial, capacity=1, **if_claimed(trial, memory_limit=10))
    staging.expect_refusal("get", None, None, 0.02)
    if trial.claims("keyed"):
        staging.expect_refusal("get", 1, None, 0.02)
        staging.expect_refusal("get", 2, None, 0.02)
    staging.put(1, "v1")
    staging.expect_refusal("put", 2, "late", None, 0.02)
    if trial.claims("keyed"):
        staging.expect_refusal("get", 2, None, 0.02)
    staging.expect_drained_as(numbered([1]), "after a get and a put timed out")
    staging.expect_room(2, "v2", since="the earlier put of that key timed out")
    staging.expect_drained_as(numbered([2]), "after the put was repeated")
    if trial.claims("memory_limit"):
        staging.expect_all_memory_free(10, "after a put timed out")


@check("staging.timeout-is-not-restarted", "behaviour", needs=["timeout", "keyed"])
def timeout_is_not_restarted(trial: Trial) -> None:
    """A timeout covers the whole call, however often traffic on other keys wakes it."""
    staging = WordMap(trial)
    get = trial.start("get(1, timeout=0.25)", staging.get, 1, timeout=0.25)
    # Counted in steps, not in seconds, so that a machine that stalls cannot convict.
    for _ in range(400):
        staging.put(2, "v2")
        staging.get(2)
        time.sleep(0.01)
        if get.finished:
            expect(isinstance(get.error, TimeoutError), "TimeoutError", f"it ended with {get.error!r}")
            return
    raise Violation(f"{get.name} to end while other keys come and go", "it was still waiting after 4 s")


@dataclass
class _Outrun(Race):
    trial: Trial
    name: str

    schedules = 2

    def story(self) -> str:
        return (
            f"A {self.name} waits, and another thread keeps taking back what it has just made ready for it."
        )

    def play(self) -> None:
        staging, threads = WordMap(self.trial, capacity=1), Threads(self.trial, self.expected)
        keys = itertools.count()
        calls: dict[str, Callable[..., object]] = {
            "put": lambda timeout: staging.put(next(keys), "v", timeout=timeout),
            "get": staging.get,
        }
        if self.name == "put":
            calls["put"](timeout=None)
        waiting, other = calls.pop(self.name), calls.popitem()[1]

        def wait() -> None:
            began = time.monotonic()
            with suppress(Exception):  # its class is for another check
                waiting(timeout=1)
            waited = time.monotonic() - began
            expect(waited < 4, f"a {self.name} with timeout=1 to end in time", f"it took {waited:.1f} s")

        def outrun() -> None:
            for _ in range(12):
                time.sleep(0.4)
                with suppress(Exception):
                    other(timeout=0)
                    waiting(timeout=0)

        threads.run([wait, outrun], sleeps=10)


@check("staging.lost-turns-do-not-restart-a-timeout", "behaviour", needs=["capacity", "timeout"])
def lost_turns_do_not_restart_a_timeout(trial: Trial) -> None:
    """A timeout covers the whole call, however often it is woken and finds the entry or the room gone again."""
    search(
        trial, lambda rng: _Outrun(trial, rng.choice(("get", "put"))), programs=12, steps=10**6, unsteered=0
    )


@check("staging.timed-out-put-holds-nobody-up", "safety", needs=["memory_limit", "timeout"])
def timed_out_put_holds_nobody_up(trial: Trial) -> None:
    """When a large put times out, the smaller ones that have room go on, though nothing else happens."""
    staging = WordMap(trial, memory_limit=6)
    staging.put(0, "aaa")
    large = trial.start("a put of 5 letters", staging.put, 1, "bbbbb", timeout=0.2)
    large.settle()
    small = [staging.start_put(key, "c") for key in (2, 3)]
    large.wait("a put that has no room to time out")
    results(small, "it has room, and the put before it has timed out")


@check("staging.ctrl-c-consumes-nothing", "behaviour", needs=["capacity", "timeout"])
def ctrl_c_consumes_nothing(trial: Trial) -> None:
    """Ctrl-C ends a waiting get or put, which has then taken or stored nothing, and takes no later wake-up."""
    staging = WordMap(trial, capacity=1)
    _interrupt(trial, "a waiting get", staging.get)
    get = staging.park_get()
    staging.put(0, "v0")
    expect_equal(results([get], "the get before it was interrupted"), numbered([0]), "the next get's result")
    staging.put(1, "v1")
    _interrupt(trial, "a waiting put", partial(staging.put, 2, "v2"))
    put = staging.park_put(3, "v3")
    staging.expect_get((1, "v1"))
    results([put], "the put before it was interrupted, and a get has made room")
    staging.expect_drained_as(numbered([3]), "after a get and a put were interrupted")
    staging.expect_room(4, "v4", since="the map is empty")


def _interrupt(trial: Trial, name: str, call: Callable[[], object]) -> None:
    """Make the call on this, the main thread, and send it SIGINT once it sleeps."""
    pid, native_id, ident = os.getpid(), threading.get_native_id(), threading.get_ident()
    calling, over = threading.Event(), threading.Event()

    def handle(*_: object) -> None:
        if not over.is_set():
            over.set()
            raise KeyboardInterrupt

    def press() -> None:
        calling.wait()
        for _ in range(5):  # a signal that comes just before a wait is not seen until the next one
            if over.wait(0.05):
                return
            trial.until(lambda: sleep_mark(pid, native_id) is not None, f"{name} to sleep")
            signal.pthread_kill(ident, signal.SIGINT)

    signal.signal(signal.SIGINT, handle)
    presser = trial.start("Ctrl-C", press)
    with trial.expecting(expected := f"Ctrl-C to end {name} with KeyboardInterrupt"):
        try:
            calling.set()
            seen = call()
        except KeyboardInterrupt:
            presser.wait("the thread that sends the signal to end")
            return
        finally:
            over.set()
    raise Violation(expected, f"it returned {seen!r}")
