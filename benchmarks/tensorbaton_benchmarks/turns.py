"""A benchmark's side of the gate: it makes calls only when it is given the turn, and says how long they took.

Users' tests load this, so it imports nothing heavy.
"""

import json
import os
import re
import resource
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Client
from pathlib import Path
from types import BuiltinFunctionType
from typing import Any

from tensorbaton_conformance.workers.reaper import descendants

from .sampling import Profile, Sampler

VARIABLE = "TENSORBATON_GATE"
"""Holds the gate's `address` and `key`, and a `cache` folder, as JSON."""
OUTCOME = "tensorbaton-outcome"
"""The user property in which one of our own cases tells the gate how it ended."""

_REAL_CLOCK = time.perf_counter


def gate_settings() -> dict[str, str] | None:
    """`None` outside a gate."""
    return json.loads(os.environ[VARIABLE]) if VARIABLE in os.environ else None


@dataclass(frozen=True)
class Ready:
    """What each of a benchmark's processes says first."""

    ranks: int = 1
    max_time: float = 1.0
    counted: bool = False
    """Whether the test has fixed the number of calls."""
    operations: float = 1
    """In one call."""
    contended: bool = False
    pid: int = field(default_factory=os.getpid)


@dataclass
class Turn:
    calls: int = 0
    seconds: float = 0.0
    running: float | None = 0.0
    """The seconds without those in which other programs had the core. `None` if the thread ever waited."""
    own: float = 0.0
    """The processor time of the calling thread."""
    others: float = 0.0
    """That of the other threads, and of children that have ended."""
    waited_for_others: bool = False


@dataclass(frozen=True)
class Done:
    last: Turn
    profile: Profile
    libraries: set[str]


class Turns:
    """`waiting` is called now and then while it is the other side's turn."""

    def __init__(self, ready: Ready, clock: object, waiting: Callable[[], object] = bool) -> None:
        settings = gate_settings()
        assert settings is not None
        self._real_clock = clock is _REAL_CLOCK and isinstance(clock, BuiltinFunctionType)
        self._has_children = bool(descendants(ready.pid)) if _may_have_children() else False
        self._waiting = waiting
        self._turn: Turn | None = None
        self._sampler = Sampler()
        self._link = Client(settings["address"], authkey=settings["key"].encode())
        self._link.send(ready)

    def __enter__(self) -> "Turns":
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self._sampler.close()
        with self._link:
            if kind is None:
                maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
                libraries = set(re.findall(r"^\S+ ..x. \S+ \S+ \S+ +(/.*)$", maps, re.M))
                self._link.send(Done(self._turn or Turn(), self._sampler.profile, libraries))
                self._order()  # what the test goes on to do must not disturb the other side

    def wait(self) -> int:
        """Ends this turn. Returns the number of calls to make in the next, which is 0 at the end."""
        if self._turn:
            self._link.send(self._turn)
        calls, self._sampler.wanted = self._order()
        self._turn = Turn() if calls else None
        return int(calls)

    def _order(self) -> Any:
        while not self._link.poll(0.5):
            self._waiting()
        return self._link.recv()

    def time(self, calls: int, run: Callable[[], Any]) -> Any:
        """`run` makes that many calls, and returns the seconds they took, or a tuple that starts with those."""
        turn = self._turn
        assert turn is not None
        with self._sampler:
            blocks, everyone, own = _blocks(), _processor_time(), time.thread_time()
            value = run()
            own, everyone = time.thread_time() - own, _processor_time() - everyone
            blocked = _blocks() != blocks or not blocks  # gVisor counts none
        seconds = value[0] if isinstance(value, tuple) else value
        turn.calls += calls
        turn.seconds += seconds
        turn.own += own
        turn.others += max(0.0, everyone - own - 2e-5)  # reading the clocks takes time too
        turn.waited_for_others |= blocked and (self._has_children or threading.active_count() > 1)
        exact = self._real_clock and not blocked
        turn.running = turn.running + min(seconds, own) if exact and turn.running is not None else None
        return value


def _may_have_children() -> bool:
    """Far quicker than looking for them."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _blocks() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def _processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
