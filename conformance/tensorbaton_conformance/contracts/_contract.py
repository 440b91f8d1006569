"""What a contract consists of, and whether a module's signatures fit it."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Usage:
    """One way in which the suite calls an implementation: `Usage("StagingMap.put", "key, values, timeout=")`.

    `needs` names the capability or part under which it does so; none means the core.
    """

    path: str
    arguments: str = ""
    needs: str | None = None

    def __str__(self) -> str:
        return f"{self.path}({self.arguments})"

    def misfit(self, module: ModuleType) -> str | None:
        """Why `module` cannot take this call; `None` if it can, or if only calling it would tell."""
        top, _, method = self.path.partition(".")
        target = getattr(module, top, None)
        if target is None:
            return f"there is no {top}"
        names = [name.strip() for name in self.arguments.split(",") if name.strip()]
        positional = [name for name in names if not name.endswith("=")]
        if method:
            if not hasattr(target, method):
                return None if _may_gain(target, method) else f"{top} has no {method}"
            if inspect.isclass(target) and inspect.isfunction(inspect.getattr_static(target, method, None)):
                positional.insert(0, "self")
            target = getattr(target, method)
        try:
            signature = inspect.signature(target)
        except (TypeError, ValueError):  # compiled code and descriptors have none
            return None
        try:
            signature.bind(*positional, **{name[:-1]: None for name in names if name.endswith("=")})
        except TypeError as error:
            return f"{self.path}{signature} does not take that call: {error}"
        return None


def _may_gain(target: Any, attribute: str) -> bool:
    """Whether what `target` makes could have an attribute that `target` lacks."""
    if not inspect.isclass(target) or hasattr(target, "__getattr__"):
        return True
    codes = (getattr(vars(base).get("__init__"), "__code__", None) for base in target.__mro__)
    return any(code is not None and attribute in code.co_names for code in codes)


@dataclass(frozen=True)
class Contract:
    name: str
    offered_by: Sequence[str]
    """A module offers the contract if it has any of these names."""
    capabilities: Mapping[str, str]
    """What an implementation may claim, each with a few words on its meaning."""
    usages: Sequence[Usage]
    parts: Mapping[str, str | Usage] = field(default_factory=dict)
    """Each is offered with no claim: by having the dotted name given here, or by taking that call."""

    def parts_of(self, module: ModuleType) -> set[str]:
        return {part for part, path in self.parts.items() if _has(module, path)}


def _has(target: Any, path: str | Usage) -> bool:
    if isinstance(path, Usage):
        return not path.misfit(target)
    for name in path.split("."):
        target = getattr(target, name, None)
    return target is not None
