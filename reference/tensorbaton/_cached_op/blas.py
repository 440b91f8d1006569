"""One BLAS thread per caller while any call runs.

Callers that each start a pool of BLAS threads fight over the cores, and a product split over threads can
round differently. So the limit holds for a lone caller too: results never depend on who else is calling.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PER_THREAD_LAYERS = ("openmp", "intel", "gnu")

# Further callers wait: they would only evict each other from the caches. And OpenBLAS has a fixed table of
# buffers, and ends the process when it is full.
MAX_CALLERS = min(128, max(4, len(os.sched_getaffinity(0))))

_changed = threading.Condition()  # guards the two below, and each change of a limit
_callers: set[object] = set()
_process_limits: dict[Any, int] = {}  # what the last caller to leave puts back


@contextmanager
def single_threaded() -> Iterator[None]:
    caller = object()
    thread_limits: dict[Any, int] = {}
    try:
        with _changed:
            _changed.wait_for(lambda: len(_callers) < MAX_CALLERS)
            _callers.add(caller)
            for library in _libraries():
                if (limit := library.get_num_threads() or 1) > 1:
                    per_thread = getattr(library, "threading_layer", None) in _PER_THREAD_LAYERS
                    (thread_limits if per_thread else _process_limits)[library] = limit
                    _set_limit(library, 1)
        yield
    finally:
        with _changed:
            _callers.discard(caller)
            _changed.notify()
            _restore(thread_limits)
            if not _callers:
                _restore(_process_limits)


def skips_packing() -> bool:
    """Whether BLAS has kernels that multiply small matrices where they lie."""
    kernels = {getattr(library, "architecture", None) for library in _libraries()}
    return bool(kernels) and kernels <= {"SkylakeX", "Cooperlake", "SapphireRapids"}


@functools.cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_limit(library: Any, limit: int) -> None:
    library.set_num_threads(limit)
    # Newer threadpoolctl obeys only the first thread that sets a limit, and another may have to restore it.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _restore(limits: dict[Any, int]) -> None:
    for library, limit in limits.items():
        if library.get_num_threads() == 1:  # else someone has set their own since
            _set_limit(library, limit)
    limits.clear()


def _forget_callers() -> None:
    """Their threads do not exist in a forked child."""
    global _changed
    _changed = threading.Condition()
    _callers.clear()
    _restore(_process_limits)


os.register_at_fork(
    before=lambda: _changed.acquire(),
    after_in_parent=lambda: _changed.release(),
    after_in_child=_forget_callers,
)
