"""Name and device scopes, private to each thread and each asyncio task.

The open scopes form an immutable chain in a context variable, which gives each task its own. Every link
names the thread that made it, because a context can be copied into another thread (`asyncio.to_thread`,
or any new thread on free-threaded builds), and such a thread must start empty.
"""

import copy
import functools
import inspect
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

from ._device import CPU, Device, as_device

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Function = TypeVar("_Function", bound=Callable[..., Any])

# (thread, name prefix, device, the scope that made the link, the link below). A plain tuple, for speed.
_Link: TypeAlias = tuple[object, str, Device | None, "_Scope | None", Any]
_EMPTY: _Link = (None, "", None, None, None)
_chain: ContextVar[_Link] = ContextVar("tensorbaton_scopes", default=_EMPTY)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.token = object()  # get_ident() would not do: successive threads share an id


_thread = _Thread()


def _top() -> _Link:
    link = _chain.get()
    return link if link[0] is _thread.token else _EMPTY


class _Scope:
    """Holds no state of its own, so one object may be entered many times, from anywhere, at once.

    This base changes neither name nor device, which makes it a marker in the chain.
    """

    __slots__ = ()

    def _on_top_of(self, below: _Link) -> _Link:
        return (_thread.token, below[1], below[2], self, below)

    # Entering and leaving are the hot path, so they spell out _top().
    def __enter__(self) -> None:
        link = _chain.get()
        _chain.set(self._on_top_of(link if link[0] is _thread.token else _EMPTY))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        link = _chain.get()
        if link[3] is self and link[0] is _thread.token:
            _chain.set(link[4])
        elif found := _split_at(self):
            # Out of order: take out this scope alone, and rebuild the ones entered after it.
            _chain.set(_stacked(*found))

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


class name_scope(_Scope):  # noqa: N801 - reads as a function, like contextlib.suppress
    """Append `prefix + "/"` to the name scope; with `reset`, start again from it. "" adds nothing."""

    __slots__ = ("_prefix", "_reset")

    def __init__(self, prefix: str | None, reset: bool = False) -> None:
        if not isinstance(prefix, str) and prefix is not None:
            raise TypeError(f"a name scope's prefix is a string, not {prefix!r}")
        self._prefix = prefix + "/" if prefix else ""
        self._reset = reset

    def _on_top_of(self, below: _Link) -> _Link:
        return (
            _thread.token,
            self._prefix if self._reset else below[1] + self._prefix,
            below[2],
            self,
            below,
        )


class device_scope(_Scope):  # noqa: N801
    """Make `device` the current device; `None` clears it."""

    __slots__ = ("_device",)

    def __init__(self, device: Device | str | None) -> None:
        self._device = None if device is None else as_device(device)

    def _on_top_of(self, below: _Link) -> _Link:
        return (_thread.token, below[1], self._device, self, below)


class _Captured(_Scope):
    __slots__ = ("_device", "_prefix")

    def __init__(self) -> None:
        _, self._prefix, self._device, _, _ = _top()

    def _on_top_of(self, below: _Link) -> _Link:
        return (_thread.token, self._prefix, self._device, self, below)


def current_name_scope() -> str:
    """The name prefix in effect: "", "a/", "a/b/"."""
    return _top()[1]


def current_device() -> Device | None:
    return _top()[2]


def scoped_name(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name is a string, not {name!r}")
    return _top()[1] + name


def carry_scopes(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Bind `function` to the scopes in effect now, whichever thread calls it later."""
    return _Captured()(function)


def placement(name: str | None, device: Device | str | None, kind: str) -> tuple[str, Device]:
    """The `.name` and `.device` of a new object, from its arguments and the scopes."""
    chosen = current_device() if device is None else as_device(device)
    return scoped_name(kind if name is None else name), chosen or CPU


def _stacked(scopes: list[_Scope], link: _Link) -> _Link:
    for scope in scopes:
        link = scope._on_top_of(link)
    return link


def _split_at(scope: _Scope) -> tuple[list[_Scope], _Link] | None:
    """The scopes entered after `scope` and the link below it; `None` if it is not open here."""
    later: list[_Scope] = []
    link = _top()
    while link[3] is not None:
        if link[3] is scope:
            return later[::-1], link[4]
        later.append(link[3])
        link = link[4]
    return None


@contextmanager
def _resumed(scopes: list[_Scope]) -> Iterator[None]:
    """Run one step of a generator inside `scopes`; those it leaves open are kept there, not leaked."""
    marker = _Scope()
    _chain.set(_stacked([marker, *scopes], _top()))
    try:
        yield
    finally:
        if found := _split_at(marker):
            scopes[:], caller = found
            _chain.set(caller)


def _scoped_function(scope: _Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with scope:
            return function(*args, **kwargs)

    return call


def _scoped_coroutine(scope: _Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        # A copy: when an abandoned call is collected, it must not leave the scope of a live one.
        with copy.copy(scope):
            return await function(*args, **kwargs)

    return call


def _scoped_generator(scope: _Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator, scopes = function(*args, **kwargs), [scope]
        resume, argument = generator.send, None
        while True:
            try:
                with _resumed(scopes):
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
        generator, scopes = function(*args, **kwargs), [scope]
        # Hide the inner generator from the event loop, which would close it too, outside the scope.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        try:
            step = generator.asend(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)
        while True:
            try:
                with _resumed(scopes):
                    item = await step
            except StopAsyncIteration:
                return
            try:
                step = generator.asend((yield item))
            except BaseException as error:
                step = generator.athrow(error)

    return call
