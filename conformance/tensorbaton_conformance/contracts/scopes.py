"""Name and device scopes. An implementation offers the name pair, the device pair, or both."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ._contract import Contract, Usage


class NameScopes(Protocol):
    def name_scope(self, prefix: str, /, reset: bool = False) -> AbstractContextManager[object]:
        """`reset=` is passed only under the capability of that name."""

    def current_name_scope(self) -> str:
        """Each open prefix followed by a slash: "", "a/", "a/b/"."""


class DeviceScopes(Protocol):
    def device_scope(self, device: str, /) -> AbstractContextManager[object]:
        """`device` is "cpu" or "cuda:N", whatever hardware there is."""

    def current_device(self) -> object:
        """`None` outside any scope; else something whose `str()` is the innermost device."""


class Carrying(Protocol):
    def carry_scopes(self, function: Callable[..., Any], /) -> Callable[..., Any]: ...


CONTRACT = Contract(
    name="scopes",
    offered_by=("name_scope", "device_scope"),
    parts={"names": "name_scope", "devices": "device_scope", "scoped_name": "scoped_name"},
    capabilities={
        "tasks": "scopes are private to each asyncio task, which is also checked wherever it is seen to be so",
        "reset": "`name_scope(prefix, reset=True)` drops the outer prefix",
        "decorator": "a scope decorates a function",
        "resumed_bodies": "a decorator covers the body of a coroutine or generator, or refuses it",
        "reuse": "one scope object can be entered later, again, and from several threads",
        "out_of_order": "leaving an outer scope first is done properly or refused",
        "carry": "`carry_scopes(function)` binds a function to the current scopes",
    },
    usages=(
        Usage("name_scope", "prefix", needs="names"),
        Usage("current_name_scope", needs="names"),
        Usage("device_scope", "device", needs="devices"),
        Usage("current_device", needs="devices"),
        Usage("scoped_name", "name", needs="scoped_name"),
        Usage("name_scope", "prefix, reset=", needs="reset"),
        Usage("carry_scopes", "function", needs="carry"),
    ),
)
