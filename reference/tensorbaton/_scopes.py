"""Name and device scopes, private to each thread and each asyncio task.

The open scopes form an immutable chain in a context variable, which gives each task its own. Every link
names the thread that made it, because a context can be copied into another thread (`asyncio.to_thread`,
or any new thread on free-threaded builds), and such a thread must start empty.

A `with` can end without our `__exit__` running in its context: another task closes its generator, or Ctrl-C
strikes first. But each `with` holds an `__exit__` of its own, and drops it however it ends. An entry whose
`__exit__` has been dropped unused is taken out of any chain when that is next read.
"""

import functools
import inspect
import sys
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from contextvars import ContextVar, Token
from types import MethodType
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

from ._device import CPU, Device, as_device

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Entry:
    """One use of a scope."""

    __slots__ = ("exit", "scope", "token")

    scope: "_Scope"
    exit: Callable[[], object] | None  # a weak reference, until the `with` has ended in good order
    token: "Token[_Link] | None"  # only the context that entered it can use this


# (thread, name prefix, device, entry, the link below, the last dropped exit when it was made).
# A plain tuple, for speed.
_Link: TypeAlias = tuple[object, str, Device | None, Any, Any, object]
_EMPTY: _Link = (None, "", None, None, None, None)
_chain: ContextVar[_Link] = ContextVar("tensorbaton_scopes", default=_EMPTY)

_dropped: list[object] = [None]
_UNCHECKED = object()
_note_drop = functools.partial(_dropped.__setitem__, 0)  # compiled code, which Ctrl-C cannot interrupt


class _Thread(threading.local):
    def __init__(self) -> None:
        self.token = object()  # get_ident() would not do: successive threads share an id
        self.next_entry: _Entry | None = None


_thread = _Thread()


def _top() -> _Link:
    link = _chain.get()
    if link[0] is not _thread.token:
        return _EMPTY
    return link if link[5] is _dropped[0] else _without_ended(link)


def _without_ended(link: _Link) -> _Link:
    dropped, entries = _dropped[0], list[_Entry]()
    while entry := link[3]:
        if entry.exit is None or entry.exit() is not None:
            entries.append(entry)
        elif isinstance(entry.scope, _Step):
            entries.clear()
        link = link[4]
    _chain.set(link := _stacked(entries[::-1], _EMPTY, dropped))
    return link


class _Exit:
    """Python looks `__exit__` up before it calls `__enter__`, so that is when an entry is made."""

    def __get__(self, scope: "_Scope | None", owner: object = None) -> Callable[..., None]:
        if scope is None:
            return _leave_newest
        entry = _thread.next_entry = _Entry()
        leave = MethodType(_leave, entry)
        entry.scope, entry.exit, entry.token = scope, weakref.ref(leave, _note_drop), None
        return leave


def _leave(entry: _Entry, kind: object, error: object, traceback: object) -> None:
    token, entry.token = entry.token, None
    if token is None:  # called by hand, and not by the `with` that entered it
        entry.exit = None
        return _leave_newest(entry.scope)
    link = _chain.get()
    in_order = (
        link[3] is entry
        and (link[4] is token.old_value or token.old_value is Token.MISSING)
        and type(entry.scope) is not _Step
    )
    rest = link[4] if in_order else _without(entry, link)
    try:
        _chain.reset(token)
        entry.exit = None  # tasks that were started inside it keep it
    except ValueError:  # another context entered it, which will find that the exit has been dropped
        in_order = False
    finally:
        if not in_order:
            _chain.set(rest)
    return None


def _leave_newest(scope: "_Scope", *_: object) -> None:
    top = link = _top()
    while link[3] and link[3].scope is not scope:
        link = link[4]
    if entry := link[3]:
        _chain.set(_without(entry, top))
        entry.exit = entry.token = None


def _without(entry: _Entry, top: _Link) -> _Link:
    """Out of order: take out this entry alone, and rebuild the ones made after it."""
    later, link = [], top
    while link[3] is not entry:
        if link[3] is None or link[0] is not _thread.token:
            return top
        later.append(link[3])
        link = link[4]
    if isinstance(entry.scope, _Step):
        entry.scope.entries, later = later[::-1], []
    return _stacked(later[::-1], link[4], _UNCHECKED)


def _stacked(entries: list[_Entry], link: _Link, dropped: object) -> _Link:
    for entry in entries:
        link = entry.scope._on_top_of(link, entry, dropped)
    return link


class _Scope:
    """Holds no state of its own, so one object may be entered many times, from anywhere, at once."""

    __slots__ = ()

    def _on_top_of(self, below: _Link, entry: _Entry, dropped: object) -> _Link:
        return (_thread.token, below[1], below[2], entry, below, dropped)

    def __enter__(self) -> None:
        dropped, entry, link = _dropped[0], _thread.next_entry, _chain.get()
        _thread.next_entry = None
        if entry is None or entry.scope is not self or entry.exit is None or entry.exit() is None:
            entry = _entry_of(self)  # entered by hand, or by an ExitStack
        if link is not _EMPTY and (link[5] is not dropped or link[0] is not _thread.token):
            link = _top()
        entry.token = _chain.set(self._on_top_of(link, entry, dropped))

    __exit__ = _Exit()

    def __call__(self, function: _Function) -> _Function:
        """Decorate a function, coroutine or generator so that its body runs inside this scope."""
        if inspect.isgeneratorfunction(function):
            wrapper = _scoped_generator(self, function)
        elif inspect.isasyncgenfunction(function):
            wrapper = _scoped_async_generator(self, function)
        elif inspect.iscoroutinefunction(function):
            wrapper = _scoped_coroutine(self, function)
        elif callable(function):
            wrapper = _scoped_function(self, function)
        else:
            raise TypeError(f"a scope decorates a function, not {function!r}")
        return cast(_Function, functools.wraps(function)(wrapper))


def _entry_of(scope: _Scope) -> _Entry:
    entry = _Entry()
    entry.scope, entry.exit, entry.token = scope, None, None
    return entry


class _Step(_Scope):
    """Around each step of a generator. The scopes that a step leaves open are kept here for the next."""

    __slots__ = ("entries",)

    def __init__(self, scope: _Scope) -> None:
        self.entries = [_entry_of(scope)]

    def __enter__(self) -> None:
        super().__enter__()
        _chain.set(_stacked(self.entries, _top(), _UNCHECKED))


class name_scope(_Scope):  # noqa: N801 - reads as a function, like contextlib.suppress
    """Add to the prefix that names get, for a `with` block or as a decorator.

    Args:
        prefix: It is appended as written, with a "/" after it. "" and `None` add nothing.
        reset: Whether to drop the outer prefix first.

    Raises:
        TypeError: The prefix is not a string.
    """

    __slots__ = ("_prefix", "_reset")

    def __init__(self, prefix: str | None, reset: bool = False) -> None:
        if not isinstance(prefix, str) and prefix is not None:
            raise TypeError(f"a name scope's prefix is a string, not {prefix!r}")
        self._prefix = prefix + "/" if prefix else ""
        self._reset = reset

    def _on_top_of(self, below: _Link, entry: _Entry, dropped: object) -> _Link:
        prefix = self._prefix if self._reset else below[1] + self._prefix
        return (_thread.token, prefix, below[2], entry, below, dropped)


class device_scope(_Scope):  # noqa: N801
    """Set the default device, for a `with` block or as a decorator. The innermost scope wins.

    Args:
        device: "cpu", "cuda", "cuda:N" or a `Device`. `None` clears the device.

    Raises:
        ValueError: The string names no device.
    """

    __slots__ = ("_device",)

    def __init__(self, device: Device | str | None) -> None:
        self._device = None if device is None else as_device(device)

    def _on_top_of(self, below: _Link, entry: _Entry, dropped: object) -> _Link:
        return (_thread.token, below[1], self._device, entry, below, dropped)


class _Captured(_Scope):
    __slots__ = ("_device", "_prefix")

    def __init__(self) -> None:
        _, self._prefix, self._device, *_ = _top()

    def _on_top_of(self, below: _Link, entry: _Entry, dropped: object) -> _Link:
        return (_thread.token, self._prefix, self._device, entry, below, dropped)


def current_name_scope() -> str:
    """The prefix in effect, such as "a/b/". It is "" outside any name scope."""
    return _top()[1]


def current_device() -> Device | None:
    """The device of the innermost device scope, or `None` outside any."""
    return _top()[2]


def scoped_name(name: str) -> str:
    """The prefix in effect, followed by `name`."""
    if not isinstance(name, str):
        raise TypeError(f"a name is a string, not {name!r}")
    return _top()[1] + name


def carry_scopes(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Return a function that calls `function` in the scopes that are in effect now, whichever thread calls it."""
    return _Captured()(function)


def placement(name: str | None, device: Device | str | None, kind: str) -> tuple[str, Device]:
    """The `.name` and `.device` of a new object, from its arguments and the scopes."""
    chosen = current_device() if device is None else as_device(device)
    return scoped_name(kind if name is None else name), chosen or CPU


def _scoped_function(scope: _Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return function(*args, **kwargs)

    return call


def _scoped_coroutine(scope: _Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return await function(*args, **kwargs)

    return call


def _scoped_generator(scope: _Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator, scopes = function(*args, **kwargs), _Step(scope)
        resume, argument = generator.send, None
        while True:
            try:
                with scopes:
                    item = resume(argument)
            except StopIteration as stop:
                return stop.value
            try:
                resume, argument = generator.send, (yield item)
            except BaseException as error:  # GeneratorExit too, so that clean-up runs inside the scope
                resume, argument = generator.throw, error

    return call


def _scoped_async_generator(scope: _Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator, scopes = function(*args, **kwargs), _Step(scope)
        # Hide the inner generator from the event loop, which would close it too, outside the scope.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        try:
            step = generator.asend(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)
        while True:
            try:
                with scopes:
                    item = await step
            except StopAsyncIteration:
                return
            try:
                step = generator.asend((yield item))
            except BaseException as error:
                step = generator.athrow(error)

    return call
