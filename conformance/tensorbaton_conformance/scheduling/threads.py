"""What the scheduler knows of a thread."""

import _thread
import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from .places import NOWHERE, Place

# Taken before they are replaced.
real_acquire = _thread.LockType.acquire
real_release = _thread.LockType.release
get_ident = _thread.get_ident
real_join = threading.Thread.join


# What a thread may wait for.
SLEEP = "the end of a sleep"
INPUT = "input"


class Abort(SystemExit):
    """Unwinds a thread that cannot go on. A `SystemExit`, since `threading` and `asyncio` let that pass."""


@dataclass(slots=True)
class Wait:
    action: str
    ready: Callable[[], object]  # any thread may ask, at any time
    deadline: float = math.inf  # on the virtual clock
    target: object = None
    outside: bool = False  # something that is not steered may end it
    whole: bool = False  # it never runs out early
    since: int = 0  # the step at which it began


class Managed:
    __slots__ = (
        "aborted_at", "aborts", "away", "done", "doomed", "error", "gate", "holds", "ident", "inside",
        "look_elsewhere", "number", "origin", "paused", "place", "polls", "scheduler", "subject", "thread",
        "unbroken", "visits", "wait", "write",
    )  # fmt: skip

    def __init__(self, scheduler: Any, thread: threading.Thread, origin: Hashable = None) -> None:
        self.scheduler = scheduler
        self.thread = thread
        self.origin = origin  # the calls that led to its start; None for the test's own thread
        self.ident = 0
        self.number = 0  # by order of appearance in the schedule
        self.gate = _thread.allocate_lock()  # released to give it the turn
        real_acquire(self.gate)
        self.place: Place = NOWHERE  # the last one in watched code
        self.visits: dict[int, int] = {}  # by the key of the place
        self.subject: Hashable = None  # what its next step touches
        self.wait: Wait | None = None
        self.write: Any = None  # an array write that has begun
        self.error: BaseException | None = None  # to be raised when it gets the turn
        self.inside = False  # in the scheduler, where primitives are the real ones
        self.unbroken = 0  # while it imports or ends, it keeps the turn unless it has to wait
        self.away = False  # it lost the turn while in the kernel or in compiled code
        self.polls = False  # it was left waiting when a search ended
        self.paused = False  # it has stopped tracing, as the scheduler has paused
        self.look_elsewhere: Callable[[], None] | None = None  # opens a debugger in the process it stands for
        self.holds = False  # a lock
        self.doomed = False
        self.aborts = 0
        self.aborted_at = 0  # a step
        self.done = False

    @property
    def name(self) -> str:
        return self.thread.name


managed: dict[int, Managed] = {}  # by ident


def current() -> Managed | None:
    """The calling thread, if it is steered and not in the scheduler already."""
    thread = managed.get(get_ident())
    return None if thread is None or thread.inside else thread
