"""Ends the puts that would keep a finished program alive, because their consumer has left.

Python waits for its threads when the main one is done. From then on, threads that wait on a map without a
limit look up now and then. If all that could take an entry are waiting so, nothing can change any more.
"""

import os
import sys
import threading
from collections.abc import Callable
from types import FrameType

LOOK_SECONDS = 0.05

# Each change to these is one atomic call.
sleepers: set[Callable[[], object]] = set()  # how to wake each
stuck: set[int] = set()  # threads that have found nothing to do since the last wake-up in any map
exiting = False
_hooked_after = -1


def watch_for_exit() -> None:
    """Our hook has to come before that of a thread pool, which waits for its workers. Later ones run first."""
    global _hooked_after
    hooks = threading._threading_atexits  # type: ignore[attr-defined]
    if len(hooks) != _hooked_after:
        try:
            threading._register_atexit(_begin_exit)  # type: ignore[attr-defined]
        except RuntimeError:
            _begin_exit()
        _hooked_after = len(hooks)


def _begin_exit() -> None:
    global exiting
    exiting = True
    for wake in sleepers.copy():
        wake()


def all_are_stuck(reader: int | None) -> bool:
    """`reader` last read from the map. It counts even if it is a daemon."""
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    frames = sys._current_frames()
    return all(
        _is_stuck(thread, dict(frames)) for thread in others if not thread.daemon or thread.ident == reader
    )


def _is_stuck(thread: threading.Thread, frames: dict[int, FrameType]) -> bool:
    """In a map, or joining a thread that is."""
    frame = frames.pop(thread.ident or 0, None)  # taken out, since two threads could join each other
    while frame and frame.f_code is not threading.Thread.join.__code__:
        frame = frame.f_back if frame.f_globals is vars(threading) else None
    if frame and frame.f_locals["timeout"] is None:
        return _is_stuck(frame.f_locals["self"], frames)
    return thread.ident in stuck


def _enter_child() -> None:
    global exiting
    exiting = False
    sleepers.clear()
    stuck.clear()


os.register_at_fork(after_in_child=_enter_child)
