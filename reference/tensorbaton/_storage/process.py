"""What storages need from the process they live in: a sponsor for tickets, and a tidy exit."""

import atexit
import multiprocessing
import os
import sys
import threading
import time
from typing import Any

from .._process_tags import has_ended, own_tag, process_tag
from . import folder, mappings

_SWEEP_EVERY = 60.0
_AFTER_QUEUES_AND_CHILDREN = -1000

_swept_at: float | None = None


def sweep_if_due() -> None:
    """On a process's first create and now and then after it, so that nobody needs to call `sweep`."""
    global _swept_at
    if _swept_at is None or time.monotonic() - _swept_at > _SWEEP_EVERY:
        _swept_at = time.monotonic()
        folder.sweep()


def sponsor() -> str:
    """The tag of the process at the top of this multiprocessing family, which outlives every sender."""
    # multiprocessing hands this dictionary down to children under every start method.
    inherited: dict[str, str] = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    tag = inherited.get(__name__)
    if tag is None or has_ended(tag):
        parent = multiprocessing.parent_process()
        tag = process_tag(parent.pid) if parent and parent.pid else None
        tag = inherited[__name__] = tag or own_tag()
    return tag


def _leave() -> None:
    """Give up every name; the top of a family also clears up after the rest of it."""
    spared = (threading.current_thread(), threading.main_thread())
    if working := [thread for thread in threading.enumerate() if not thread.daemon and thread not in spared]:
        # A multiprocessing child runs its finalizers before it waits for its threads.
        threading.Thread(target=_leave_after, args=(working,)).start()
        return
    mappings.let_go_of_all()
    may_have_left_some = _swept_at is not None or _multiprocessing_util() is not None
    if may_have_left_some and multiprocessing.parent_process() is None and os.access(folder.FOLDER, os.R_OK):
        folder.drop_tickets(ending=own_tag())
        folder.sweep()


def _leave_after(threads: list[threading.Thread]) -> None:
    for thread in threads:
        thread.join()
    mappings.let_go_of_all()


def _multiprocessing_util() -> Any:
    """Loaded by whatever starts a process or makes a queue, and too slow to import otherwise."""
    return sys.modules.get("multiprocessing.util")


def _leave_with_multiprocessing(_: object = None) -> None:
    _multiprocessing_util().Finalize(None, _leave, exitpriority=_AFTER_QUEUES_AND_CHILDREN)


def _at_exit() -> None:
    if (util := _multiprocessing_util()) and not util.is_exiting():
        _leave_with_multiprocessing()  # its own exit handler is still to come, and ends the children
    else:
        _leave()


def _start_process() -> None:
    global _swept_at
    _swept_at = None
    if util := _multiprocessing_util():
        # A forked multiprocessing child skips atexit, and forgets finalizers made before it starts to run.
        util.register_after_fork(_leave, _leave_with_multiprocessing)
        if multiprocessing.parent_process() is not None:
            _leave_with_multiprocessing()


sponsor()
_start_process()
os.register_at_fork(after_in_child=_start_process)
atexit.register(_at_exit)
