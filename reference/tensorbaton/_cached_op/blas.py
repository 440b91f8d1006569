"""The threads of a call: BLAS is held to one while any call runs, and helpers take the cores that are left.

Callers that each start a pool of BLAS threads fight over the cores, and a product split over threads can
round differently. So the limit holds for a lone caller too: results never depend on who else is calling.
"""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from .._helpers import cores, share_out

_R = TypeVar("_R")
_PER_THREAD_LAYERS = ("openmp", "intel", "gnu")
_LOOK_SECONDS = 0.1  # Ctrl-C can lose a wake-up

# Further callers wait: they would only evict each other from the caches. And OpenBLAS has a fixed table of
# buffers, and ends the process when it is full.
MAX_CALLERS = min(128, max(4, cores()))

# Guards the two below, and each change of a limit. A signal handler or finalizer may call an op too.
_lock = threading.RLock()
_callers: dict[object, int] = {}  # each with its thread
_process_limits: dict[str, int] = {}  # by a library's path, what the last caller to leave puts back
_here = (
    threading.local()
)  # of a caller, the most threads that its call may use; of a helper, that it is set up
_departures: queue.SimpleQueue[None] = queue.SimpleQueue()


class _Library:
    """A BLAS. While our limit is on it, other users of threadpoolctl see and set the one that will come back.

    Otherwise one that began during a call would take our 1 for the original, and restore that for good.
    """

    def __init__(self, controller: Any) -> None:
        self.path, self.architecture = controller.filepath, getattr(controller, "architecture", None)
        self.per_thread = getattr(controller, "threading_layer", None) in _PER_THREAD_LAYERS
        self.get = controller.get_num_threads
        # The public one of newer versions obeys only the first thread that calls it.
        self.set = getattr(controller, "_real_set_num_threads", controller.set_num_threads)


def _hide_our_limit(kind: Any) -> None:
    get, put = kind.get_num_threads, kind.set_num_threads

    def get_num_threads(self: Any) -> Any:
        with _lock:
            return _process_limits.get(self.filepath) or get(self)

    def set_num_threads(self: Any, num_threads: int) -> None:
        with _lock:
            if self.filepath in _process_limits:
                _process_limits[self.filepath] = num_threads
            else:
                put(self, num_threads)

    kind.get_num_threads, kind.set_num_threads = get_num_threads, set_num_threads


@functools.cache
def _libraries() -> list[_Library]:
    from threadpoolctl import ThreadpoolController

    return list(map(_Library, ThreadpoolController().select(user_api="blas").lib_controllers))


@functools.cache
def _prepare() -> None:
    for kind in {type(library.get.__self__) for library in _libraries()}:
        _hide_our_limit(kind)


def single_threaded(function: Callable[..., _R], *args: object, threads: int | None = None) -> _R:
    """Not a context manager, since Ctrl-C can keep the `__exit__` of one from running.

    Work that it does `side_by_side` gets up to `threads`; by default, as many as BLAS had been allowed.
    """
    caller, thread_limits = object(), list[tuple[_Library, int]]()
    try:
        while not _enter(caller, thread_limits):
            with contextlib.suppress(queue.Empty):
                _departures.get(timeout=_LOOK_SECONDS)
        limits = [*_process_limits.values(), *(limit for _, limit in thread_limits)]
        _here.cores = cores()
        _here.threads = threads or max(limits, default=_here.cores)
        result = function(*args)
        _leave(caller, thread_limits)
    except BaseException:
        _leave(caller, thread_limits)
        raise
    return result


def side_by_side(calls: Iterable[Callable[[], object]]) -> None:
    """Within `single_threaded`. Callers share the cores evenly, from moment to moment."""
    share_out(calls, min(_here.threads, _here.cores // len(_callers)), _set_up_helper)


def in_order(calls: Iterable[Callable[[], object]]) -> None:
    for call in calls:
        call()


def _set_up_helper() -> None:
    if not hasattr(_here, "is_set_up"):
        np.seterr(all="ignore")
        for library in _libraries():
            if library.per_thread:
                library.set(1)
        _here.is_set_up = True


def _enter(caller: object, thread_limits: list[tuple[_Library, int]]) -> bool:
    with _lock:
        thread = threading.get_ident()
        if len(_callers) >= MAX_CALLERS and thread not in _callers.values():
            return False
        _callers[caller] = thread
        _prepare()
        for library in _libraries():
            limit = library.get() or 1
            if library.per_thread:
                thread_limits.append((library, limit))
            else:
                _process_limits.setdefault(library.path, limit)
            if limit > 1:
                library.set(1)
        return True


def _leave(caller: object, thread_limits: list[tuple[_Library, int]]) -> None:
    """Harmless to repeat."""
    with _lock:
        _callers.pop(caller, None)
        for library, limit in thread_limits:
            library.set(limit)
        if not _callers:
            _restore()
    if _departures.qsize() < MAX_CALLERS:
        _departures.put(None)


def _restore() -> None:
    for library in _libraries() if _process_limits else ():
        limit = _process_limits.get(library.path, 1)
        if limit > 1 and library.get() == 1:  # else someone has set their own, without threadpoolctl
            library.set(limit)
    _process_limits.clear()


def skips_packing() -> bool:
    """Whether BLAS has kernels that multiply small matrices where they lie."""
    kernels = {library.architecture for library in _libraries()}
    return bool(kernels) and kernels <= {"SkylakeX", "Cooperlake", "SapphireRapids"}


def _forget_callers() -> None:
    """Their threads do not exist in a forked child."""
    global _lock
    _lock = threading.RLock()
    _callers.clear()
    _restore()


os.register_at_fork(
    before=lambda: _lock.acquire(),
    after_in_parent=lambda: _lock.release(),
    after_in_child=_forget_callers,
)
