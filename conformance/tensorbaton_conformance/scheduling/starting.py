"""The start, join and end of threads; imports; and the order of threads and futures in sets."""

import _thread
import contextlib
import importlib._bootstrap
import sys
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, _base
from contextlib import ExitStack
from types import FrameType
from typing import Any

from . import cpython
from .strategies import STARTED
from .threads import Abort, Managed, Wait, current, managed, real_acquire, real_join, real_release
from .watching import TOOLS, package_of

_real_start, _real_is_alive = threading.Thread.start, threading.Thread.is_alive
_builtin_start_bare = _thread.start_new_thread
_SESSION = f"{__package__}.session"
_SERIAL = "_tensorbaton_serial"


def _origin(frame: FrameType | None) -> Hashable:
    """The calls within the schedule that have led to `frame`."""
    calls = []
    while frame is not None and frame.f_globals.get("__name__") != _SESSION:
        if package_of(frame) not in TOOLS:  # pytest reaches a fixture by another way the first time
            calls.append((id(frame.f_code), frame.f_lineno))
        frame = frame.f_back
    return tuple(calls)


def _start(thread: Any) -> None:
    me = current()
    if me is None or not getattr(thread, "_initialized", False) or thread._started.is_set():
        _real_start(thread)
        return
    scheduler = me.scheduler
    scheduler.point(me, "starting the thread", shared=False)
    child = Managed(scheduler, thread, _origin(sys._getframe(1)))
    child.inside = True
    arrived = _thread.allocate_lock()
    real_acquire(arrived)
    run, own_run, daemon = [thread.run], vars(thread).get("run"), thread._daemonic

    def restore() -> None:
        del thread.run
        if own_run is not None:
            thread.run = own_run
        thread._daemonic = daemon

    def steered_run() -> None:
        child.ident = _thread.get_ident()
        managed[child.ident] = child
        real_release(arrived)
        _live(child, scheduler, run)

    me.inside = True
    # To the interpreter it is a daemon, so that one which cannot be unwound does not hold up the exit.
    thread.run, thread._daemonic = steered_run, True
    try:
        try:
            _real_start(thread)
            real_acquire(arrived)
        finally:
            restore()
        scheduler.outside.ours.add(thread.native_id)
        scheduler.origins.add(child.origin)
        scheduler.admit(child)
    finally:
        me.inside = False
    scheduler.point(me, STARTED)


def _live(me: Managed, scheduler: Any, run: list[Callable[[], object]]) -> None:
    try:
        scheduler.resume(me)
        me.inside = False
        run.pop()()
    except SystemExit:
        pass
    except BaseException as error:
        if me.scheduler is None:
            raise
        if _has_own_excepthook():
            me.thread._invoke_excepthook(me.thread)  # type: ignore[attr-defined]
        else:
            me.scheduler.fail(me, error)
    finally:
        me.unbroken += 1
        if me.scheduler is not None:
            me.scheduler.stop_tracing()
        sys.set_asyncgen_hooks(firstiter=_LastAct(me))


class _LastAct:
    """A thread that ends drops its hook for async generators after its thread-locals, whose finalizers may lock."""

    def __init__(self, me: Managed) -> None:
        self._me = me

    def __call__(self, generator: object) -> None:
        pass

    def __del__(self) -> None:
        me = self._me
        if me.scheduler is not None:
            me.error = None
            with contextlib.suppress(Abort):
                me.scheduler.leave(me)
        me.done = True


def _has_own_excepthook() -> bool:
    hook = getattr(threading.excepthook, "func", threading.excepthook)
    return str(getattr(hook, "__module__", "")).partition(".")[0] not in ("_thread", "threading", *TOOLS)


def _join(thread: threading.Thread, timeout: float | None = None) -> None:
    me = current()
    if me is None or thread.ident in (None, me.ident):
        real_join(thread, timeout)
        return
    scheduler = me.scheduler
    if timeout is not None:
        scheduler.point(me, "joining the thread")
    other = managed.get(thread.ident or 0)
    deadline = scheduler.clock.after(None if timeout is None else max(timeout, 0))
    if other is not None and other.thread is thread:
        scheduler.wait(me, Wait("a thread", lambda: other.done, deadline, other))
    elif _look_if_alive(me, thread):
        scheduler.outside.name(f"the thread {thread.name!r}, which was running before the test")
        scheduler.wait(me, Wait("a thread", lambda: not _real_is_alive(thread), deadline, outside=True))


def _look_if_alive(me: Managed, thread: threading.Thread) -> bool:
    me.inside = True
    try:
        return _real_is_alive(thread)
    finally:
        me.inside = False


def _is_alive(thread: threading.Thread) -> bool:
    if (me := current()) is None:
        return _real_is_alive(thread)
    me.scheduler.point(me, "asking whether the thread lives")
    return _look_if_alive(me, thread)


def _bare_starter(real: Callable[..., int]) -> Callable[..., int | None]:
    def start(function: Callable[..., object], arguments: Any, *keywords: Any) -> int | None:
        if current() is None:
            return real(function, arguments, *keywords)
        thread = threading.Thread(None, function, None, arguments, *keywords, daemon=True)
        thread.start()
        return thread.ident

    return start


def _importer(real: Callable[..., Any]) -> Callable[..., Any]:
    def find_and_load(*arguments: Any) -> Any:
        """No switches: a module is imported once, so they could not be replayed."""
        if (me := current()) is None:
            return real(*arguments)
        me.unbroken += 1
        try:
            return real(*arguments)
        finally:
            me.unbroken -= 1

    return find_and_load


def _numbering(real: Callable[..., None]) -> Callable[..., None]:
    def initialise(self: Any, *arguments: Any, **keywords: Any) -> None:
        if (me := current()) is not None:
            me.scheduler.serial += 1
            vars(self).setdefault(_SERIAL, me.scheduler.serial)
        real(self, *arguments, **keywords)

    return initialise


def _hash(self: object) -> int:
    return vars(self).get(_SERIAL) or object.__hash__(self)


def _order_futures(self: Any, futures: Any) -> None:
    self.futures = sorted(futures, key=lambda future: (hash(future), id(future)))


def install(undo: ExitStack) -> None:
    for name, method in {"start": _start, "join": _join, "is_alive": _is_alive}.items():
        cpython.replace(undo, threading.Thread, name, method)
    cpython.redirect(undo, _builtin_start_bare, _bare_starter(cpython.copy_of(_builtin_start_bare)))
    bootstrap: Any = importlib._bootstrap
    cpython.replace(undo, bootstrap, "_find_and_load", _importer(bootstrap._find_and_load))
    # Pools keep threads and futures in sets, whose order would follow their addresses. The hash stays
    # afterwards, since those sets may.
    kind: Any
    for kind in (threading.Thread, Future):
        kind.__hash__ = _hash
        undo.callback(setattr, kind, "__init__", kind.__init__)
        kind.__init__ = _numbering(kind.__init__)
    undo.callback(setattr, _base._AcquireFutures, "__init__", _base._AcquireFutures.__init__)
    _base._AcquireFutures.__init__ = _order_futures  # type: ignore[method-assign]
