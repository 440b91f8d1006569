"""The parts of multiprocessing that send a storage for its owner: when they are done, and which pipe they use.

Queues, pools and executors pickle later, on threads of their own, and offer no way to ask about that. So this
looks at their private state.
"""

import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from .._deadline import Deadline

_PATIENCE = 0.1
_FEEDER = "QueueFeederThread"

_stalled: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()


def have_sent_all() -> bool:
    """Give those threads a moment to pickle what they have been given, and say whether they did.

    One that is stuck on a full pipe is waited for only once.
    """
    if threading.active_count() == 1:
        return True
    for probe in (_pool_probe, _executor_probe, _queue_probe):  # an executor hands on to a queue
        for thread in threading.enumerate():
            if is_busy := probe(thread):
                deadline = Deadline(0 if thread in _stalled else _PATIENCE)
                while is_busy() and thread.is_alive():
                    if deadline.expired():
                        _stalled.add(thread)
                        return False
                    time.sleep(0.0001)
                _stalled.discard(thread)
    return True


def _queue_probe(thread: threading.Thread) -> Callable[[], object] | None:
    # Its arguments are the pending items, the condition that it waits on when idle, and how it writes.
    if thread.name == _FEEDER and (arguments := getattr(thread, "_args", None)):
        return lambda: arguments[0] or not arguments[1]._waiters
    return None


def _pool_probe(thread: threading.Thread) -> Callable[[], object] | None:
    arguments: Any = getattr(thread, "_args", None)  # the queue of task lists first, the open jobs last
    if (
        getattr(getattr(thread, "_target", None), "__qualname__", "") != "Pool._handle_tasks"
        or not arguments[-1]
    ):
        return None
    reached: list[bool] = []

    def no_tasks() -> Iterator[None]:
        reached.append(True)
        yield from ()

    arguments[0].put((no_tasks(), None))
    return lambda: not reached


def _executor_probe(thread: Any) -> Callable[[], object] | None:
    if type(thread).__name__ != "_ExecutorManagerThread":
        return None
    return lambda: not thread.work_ids_queue.empty() or frame_in("add_call_item_to_queue", thread.ident)


def frame_in(function: str, thread: int | None) -> FrameType | None:
    """The innermost call of that name on a thread."""
    frame = sys._current_frames().get(thread or 0)
    while frame and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame


def pipe_in_use() -> str:
    """The number of the pipe that this thread is pickling for, or "" if that is not a plain pipe."""
    thread: Any = threading.current_thread()
    sender: Any
    if thread.name == _FEEDER:
        sender = getattr(thread._args[2], "__self__", None)
    else:
        dumps = frame_in("dumps", thread.ident)
        caller = dumps and dumps.f_back
        ours = caller and caller.f_globals["__name__"] in (
            "multiprocessing.connection",
            "multiprocessing.queues",
        )
        sender = caller.f_locals.get("self") if caller and ours else None
    with contextlib.suppress(AttributeError, OSError):
        kind, _, number = os.readlink(
            f"/proc/self/fd/{getattr(sender, '_writer', sender).fileno()}"
        ).partition(":")
        return number.strip("[]") if kind == "pipe" else ""
    return ""


def open_pipes() -> set[str]:
    """Those of every process that we may look into."""
    pipes, seen = set(), set[str]()
    # Until no process is new, since a parent may fork and then close its end.
    while new := set(filter(str.isdecimal, os.listdir("/proc"))) - seen:
        seen |= new
        for pid in new:
            with contextlib.suppress(OSError):
                for descriptor in os.listdir(f"/proc/{pid}/fd"):
                    with contextlib.suppress(FileNotFoundError):
                        if (target := os.readlink(f"/proc/{pid}/fd/{descriptor}")).startswith("pipe:"):
                            pipes.add(target[6:-1])
    return pipes


def wait_for_subprocesses_to_start() -> None:
    """Until it runs its program, another thread's child has a copy of each of our descriptors and their locks."""
    deadline = Deadline(1)
    for thread in threading.enumerate() if "subprocess" in sys.modules else ():
        if thread is not threading.current_thread() and (frame := frame_in("_execute_child", thread.ident)):
            while frame_in("_execute_child", thread.ident) is frame and not deadline.expired():
                time.sleep(0.0001)
