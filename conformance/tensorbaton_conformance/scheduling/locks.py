"""Locks, semaphores and `SimpleQueue`, on which the rest of `threading`, `queue` and `concurrent.futures` stand.

The methods of the built-in classes are replaced, so it does not matter when an object was made. For a thread that
is not steered, each does what it always did.
"""

import _multiprocessing  # type: ignore[import-not-found]
import _queue
import _thread
import gc
import multiprocessing
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import BuiltinMethodType
from typing import Any

from . import cpython
from .threads import Managed, Wait, current, get_ident, managed

_Lock: Any = _thread.LockType
_RLock: Any = _thread.RLock
_SemLock: Any = _multiprocessing.SemLock
_SimpleQueue: Any = _queue.SimpleQueue
_real = {kind: dict(vars(kind)) for kind in (_Lock, _RLock, _SemLock, _SimpleQueue)}
_locked = _Lock.locked

# In these, a lock is the private means of a condition whose own lock the thread holds.
_IN_CONDITION = {
    id(getattr(threading.Condition, name).__code__)
    for name in ("wait", "notify", "_is_owned", "_release_save")
}


def _steered(lock: object) -> tuple[Managed | None, bool]:
    """The calling thread, and whether another may run before it uses `lock`."""
    me = managed.get(get_ident())
    if me is None or me.inside or lock is threading._active_limbo_lock:  # type: ignore[attr-defined]
        return None, False
    caller = sys._getframe(1)
    caller = caller.f_back or caller
    if caller.f_globals.get("__package__") == "coverage":
        return None, False
    return me, id(caller.f_code) not in _IN_CONDITION


def _take(
    me: Managed, lock: Any, attempt: Callable[..., Any], free: Callable[[], bool], timeout: float | None
) -> bool:
    """After a first attempt has failed."""
    scheduler = me.scheduler
    if scheduler is None:
        return bool(attempt(lock, True) if timeout is None else attempt(lock, True, timeout))
    if timeout == 0:
        return False
    wait = Wait("a lock", free, scheduler.clock.after(timeout), lock)
    if type(lock) is _SemLock and (multiprocessing.process._children or multiprocessing.parent_process()):  # type: ignore[attr-defined]
        wait.outside = True
        scheduler.outside.name("a lock shared with another process")
    while scheduler.wait(me, wait):
        if attempt(lock, False):
            return True
    return False


def _note_holder(me: Managed, lock: object) -> None:
    if me.scheduler is not None:
        me.scheduler.note_holder(me, lock, True)


def _is_free(lock: Any) -> bool:
    if type(lock) is _Lock:
        return not _locked(lock)
    if type(lock) is _SemLock:
        return not lock._is_zero()
    if lock._is_owned() or not _real[_RLock]["acquire"](lock, False):
        return False
    _real[_RLock]["release"](lock)
    return True


def _acquire_of(kind: type) -> Callable[..., bool]:
    real: Callable[..., bool] = _real[kind]["acquire"]

    def acquire(lock: Any, blocking: bool = True, timeout: float = -1) -> bool:
        me, may_switch = _steered(lock)
        if me is None or (timeout != -1 and not (blocking and 0 <= timeout <= _thread.TIMEOUT_MAX)):
            return real(lock, blocking, timeout)
        if may_switch:
            me.scheduler.locks_are_probed |= not blocking or timeout != -1
            me.scheduler.point(me, "taking the lock", id(lock))
        limit = 0 if not blocking else None if timeout == -1 else timeout
        taken = real(lock, False) or _take(me, lock, real, partial(_is_free, lock), limit)
        if taken and may_switch:
            _note_holder(me, lock)
        return taken

    return acquire


def _acquire_semaphore(lock: Any, block: bool = True, timeout: float | None = None) -> bool:
    real: Callable[..., bool] = _real[_SemLock]["acquire"]
    if (me := current()) is None:
        return real(lock, block, timeout)
    me.scheduler.locks_are_probed |= not block or timeout is not None
    me.scheduler.point(me, "taking the lock", id(lock))
    limit = 0 if not block else None if timeout is None else max(timeout, 0)
    taken = real(lock, False) or _take(me, lock, real, partial(_is_free, lock), limit)
    if taken and lock.maxvalue == 1:
        _note_holder(me, lock)
    return taken


def _release_of(kind: type) -> Callable[..., None]:
    real = _real[kind]["release"]

    def release(lock: Any, *exception: object) -> None:
        me, may_switch = _steered(lock)
        if me is None:
            real(lock)
            return
        scheduler = me.scheduler
        try:
            if may_switch:
                # A lock that another thread took is a signal, which that thread may test for.
                signals = scheduler.holders.get(id(lock), (None, None))[1] is not me
                scheduler.point(me, "releasing the lock", id(lock), scheduler.locks_are_probed or signals)
        finally:
            real(lock)
            if kind is _Lock or not (lock._is_owned() if kind is _RLock else lock._is_mine()):
                scheduler.note_holder(me, lock, False)

    return release


def _is_locked(lock: Any) -> bool:
    me, may_switch = _steered(lock)
    if me is not None and may_switch:
        me.scheduler.locks_are_probed = True
        me.scheduler.point(me, "testing the lock", id(lock))
    return bool(_real[type(lock)]["locked"](lock))


def _release_save(lock: Any) -> Any:
    if (me := current()) is not None:
        me.scheduler.note_holder(me, lock, False)
    return _real[_RLock]["_release_save"](lock)


def _acquire_restore(lock: Any, state: Any) -> None:
    if (me := current()) is not None:
        scheduler = me.scheduler
        scheduler.point(me, "taking the lock", id(lock))
        if not _is_free(lock):
            scheduler.wait(me, Wait("a lock", partial(_is_free, lock), target=lock))
        _note_holder(me, lock)
    _real[_RLock]["_acquire_restore"](lock, state)


def _put(queue: Any, item: object, block: bool = True, timeout: float | None = None) -> None:
    if (me := current()) is not None:
        me.scheduler.point(me, "putting the item", id(queue))
    _real[_SimpleQueue]["put"](queue, item)


def _get(queue: Any, block: bool = True, timeout: float | None = None) -> Any:
    real = _real[_SimpleQueue]["get"]
    if (me := current()) is None or (block and timeout is not None and not timeout >= 0):
        return real(queue, block, timeout)
    scheduler = me.scheduler
    scheduler.point(me, "getting an item", id(queue))
    wait = Wait("an item of a SimpleQueue", queue.qsize, scheduler.clock.after(timeout), queue)
    while True:
        try:
            return real(queue, False)
        except _queue.Empty:
            if not block or timeout == 0:
                raise
        block = scheduler.wait(me, wait)


def force_open(lock: Any) -> None:
    """For a lock whose holder will never release it."""
    if not _is_free(lock):
        if type(lock) in (_Lock, _SemLock):
            if type(lock) is _Lock or lock.kind:  # a recursive one opens only for its holder
                _real[type(lock)]["release"](lock)
        else:
            lock._at_fork_reinit()


def _replacements() -> dict[type, dict[str, Callable[..., Any]]]:
    methods: dict[type, dict[str, Callable[..., Any]]] = {}
    for kind in (_Lock, _RLock, _SemLock):
        acquire, release = _acquire_semaphore if kind is _SemLock else _acquire_of(kind), _release_of(kind)
        methods[kind] = {"acquire": acquire, "__enter__": acquire, "release": release, "__exit__": release}
    methods[_Lock] |= {"acquire_lock": methods[_Lock]["acquire"], "release_lock": methods[_Lock]["release"]}
    methods[_Lock]["locked"] = _is_locked
    methods[_RLock] |= {"_release_save": _release_save, "_acquire_restore": _acquire_restore}
    methods[_SimpleQueue] = {
        "put": _put,
        "put_nowait": _put,
        "get": _get,
        "get_nowait": lambda queue: _get(queue, False),
    }
    return methods


def install(undo: ExitStack) -> None:
    replacements = _replacements()
    # A `Condition`, among others, keeps bound methods of its lock.
    for bound in [item for item in gc.get_objects() if issubclass(type(item), BuiltinMethodType)]:
        owner = bound.__self__
        for kind in type(owner).__mro__:
            if kind in _real and (method := replacements[kind].get(bound.__name__)):
                cpython.redirect(undo, bound, partial(method, owner))
    for kind, methods in replacements.items():
        for name, method in methods.items():
            cpython.replace(undo, kind, name, method)
