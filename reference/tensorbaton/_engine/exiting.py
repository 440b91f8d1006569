"""What the end of the program means for its engines: their work is finished, and a lost failure is not success."""

import atexit
import ctypes
import multiprocessing
import os
import sys
import threading
import weakref

from . import operations
from .scheduler import Scheduler

# Not a WeakSet, which cannot be copied while another thread adds to it.
_schedulers: set[weakref.ref[Scheduler]] = set()


def finish_at_exit(scheduler: Scheduler) -> None:
    _schedulers.add(weakref.ref(scheduler, _schedulers.discard))


def _finish_all() -> None:
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for reference in _schedulers.copy():
        if scheduler := reference():
            if not interrupted:
                scheduler.drain()
            for failure in scheduler.unreported():
                failure.print_if_unreported()
    if os.getpid() in operations.lost_a_failure:
        operations.lost_a_failure.clear()
        _fail_at_the_very_end()


def _fail_at_the_very_end() -> None:
    """An exit handler cannot set the status, and leaving at once would skip the others and their flushing."""
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc.exit, ctypes.c_void_p(1), None)
    if multiprocessing.parent_process():  # a forked one leaves through `os._exit`
        leave = os._exit
        os._exit = lambda status: leave(status or 1)


os.register_at_fork(after_in_child=_schedulers.clear)
atexit.register(_finish_all)
# The children of multiprocessing skip atexit, but run the hook that concurrent.futures also relies on.
if threading.main_thread().is_alive():
    threading._register_atexit(_finish_all)  # type: ignore[attr-defined]
