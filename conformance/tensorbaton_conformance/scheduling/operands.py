"""What a call is about to be made with."""

from types import BuiltinMethodType, FrameType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from .cpython import EMPTY, slot
from .places import Kind, Place

_BOUND = (MethodType, BuiltinMethodType, MethodWrapperType)


def call_at(place: Place, frame: FrameType) -> tuple[Any, list[Any], dict[str, Any]]:
    """The function, its positional arguments with `self` first, and its keyword arguments."""
    function, *arguments = [value for index in place.slots if (value := slot(frame, index)) is not EMPTY]
    keywords: dict[str, Any] = {}
    if place.kind is Kind.STAR_CALL:
        if type(arguments[-1]) is dict and len(arguments) == 2:
            keywords = arguments[1]
        arguments = list(arguments[0]) if type(arguments[0]) in (tuple, list) else []
    elif names := (arguments.pop() if place.keywords is None else place.keywords):
        keywords = dict(zip(names, arguments[-len(names) :], strict=True))
        del arguments[-len(names) :]
    if type(function) in _BOUND and not issubclass(type(owner := function.__self__), ModuleType | None):
        arguments.insert(0, owner)
    return function, arguments, keywords


def name_of(function: Any) -> str:
    """Empty for a callable object: to ask one for its name could run the user's code."""
    if type(function) is MethodType:
        function = function.__func__
    module = type(function).__module__
    known = isinstance(module, str) and module.partition(".")[0] in ("builtins", "numpy")
    known = known or type(function).__name__ == "cython_function_or_method"
    return getattr(function, "__name__", "") if known else ""
