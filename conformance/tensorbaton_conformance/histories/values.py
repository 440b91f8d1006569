"""Results as they were when a call returned, in a form that compares equal between two instances of a class."""

import copy
import itertools
import math
import reprlib
from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Set, ValuesView
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_DEEPEST = 8
_MOST_ITEMS = 1000  # of an iterator, which may never end


@dataclass(frozen=True)
class Value:
    content: Any
    text: str = field(compare=False)

    def __repr__(self) -> str:
        return self.text


def freeze(result: Any) -> Value | None:
    if isinstance(result, Iterator):
        result = list(itertools.islice(result, _MOST_ITEMS))
    return None if result is None else Value(_content(result, _DEEPEST), reprlib.repr(result))


def _compares_by_identity(value: object) -> bool:
    return not any("__eq__" in vars(base) for base in type(value).__mro__[:-1])


def _public_attributes(value: object) -> dict[str, Any]:
    state: Any = object.__getstate__(value)  # its `__dict__`, or a pair of that and its slots
    parts = state if isinstance(state, tuple) else [state]
    return {name: item for part in parts if part for name, item in part.items() if name[0] != "_"}


def _content(value: Any, depth: int) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return ("not a number",)
    if value is None or isinstance(value, int | float | str | bytes | type):
        return value
    if not depth:
        return type(value).__name__
    if hasattr(value, "__array__"):
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        return array.shape, _content(array.tolist(), depth - 1 + array.ndim)
    if isinstance(value, Mapping):
        return {key: _content(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple | deque | KeysView | ValuesView | ItemsView):
        return [_content(item, depth - 1) for item in value]
    if isinstance(value, Set):
        return sorted((_content(item, depth - 1) for item in value), key=repr)
    if _compares_by_identity(value) or hasattr(value, "__dataclass_fields__"):
        return type(value).__name__, _content(_public_attributes(value), depth - 1)
    try:
        return copy.copy(value)
    except TypeError:
        return value
