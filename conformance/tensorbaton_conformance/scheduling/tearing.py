"""Array writes that other threads can see half done.

The write runs as it is. If another thread is to run in its middle, the later half of what it changed is put
back first, and written again afterwards.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from .cpython import slot
from .operands import call_at, name_of
from .places import Kind, Place

HALF_DONE = "with the array half written"

_WRITE_FIRST = {"copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "setitem"}
_WRITE_FIRST |= {"__setitem__"} | {
    form.format(operator)
    for operator in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
    for form in ("i{}", "__i{}__")
}
_WRITE_SECOND = {"at", "readinto", "recv_into", "shuffle"}
_LEADS_TO_ARRAYS = (np.ndarray, np.ufunc, type(np.zeros(0).fill))  # a call with none of these writes no array
_METHODS_IN_PLACE = {"ndarray.sort", "ndarray.partition"}


def _is_array(value: object) -> bool:
    return issubclass(type(value), np.ndarray)


def written_by_call(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """The array that the call writes into, or None."""
    target = keywords.get("out", keywords.get("dst"))
    if type(target) is tuple and target:
        target = target[0]
    if target is None and any(map(_is_array, arguments)):
        name = name_of(function)
        if type(function) is np.ufunc:
            position = function.nin
        elif name in _WRITE_FIRST or (name and getattr(function, "__qualname__", "") in _METHODS_IN_PLACE):
            position = 0
        else:
            position = 1 if name in _WRITE_SECOND else len(arguments)
        target = arguments[position] if position < len(arguments) else None
    return target if _is_array(target) else None


class Write:
    """Made just before the write."""

    def __init__(self, place: Place, array: Any, index: Any) -> None:
        self.place = place
        self._array, self._index = array, index
        self._old = np.array(array[index], order="C")

    @contextmanager
    def half_done(self) -> Iterator[None]:
        new = np.array(self._array[self._index], order="C")
        bits = f"u{new.itemsize}" if new.itemsize in (1, 2, 4, 8) else f"V{new.itemsize}"
        late = new.view(bits) != self._old.view(bits) if new.shape == self._old.shape else np.zeros(0, bool)
        changed = np.flatnonzero(late)
        if len(changed) < 2:
            yield
            return
        late.reshape(-1)[: changed[len(changed) // 2]] = False
        self._set(self._old, late)
        try:
            yield
        finally:
            self._set(new, late)

    def _set(self, values: Any, where: Any) -> None:
        if self._array.flags.writeable:
            part = self._array[self._index]
            np.copyto(part, values, where=where)
            if not np.may_share_memory(part, self._array):  # a list or a mask as the index gives a copy
                self._array[self._index] = part


def target_at(place: Place, frame: FrameType) -> tuple[Any, Any] | None:
    """The array and index that `place` is about to write, if that is more than one element."""
    slots = place.slots
    index: Any = ...
    if place.kind is Kind.CALL or place.kind is Kind.STAR_CALL:
        if place.kind is Kind.CALL and not any(
            issubclass(type(slot(frame, at)), _LEADS_TO_ARRAYS) for at in slots
        ):
            return None
        array = written_by_call(*call_at(place, frame))
    else:
        array = slot(frame, slots[0])
        if type(array) is np.flatiter and place.kind is Kind.ITEM_WRITE:
            return (array.base.view(np.ndarray), ...) if not array.base.dtype.hasobject else None
    if not _is_array(array):
        return None
    array = np.ndarray.view(array, np.ndarray)
    if place.kind is Kind.ITEM_WRITE:
        index = (
            slot(frame, slots[1]) if len(slots) == 2 else slice(slot(frame, slots[1]), slot(frame, slots[2]))
        )
    several = not array.dtype.hasobject and array.flags.writeable and np.size(array[index]) > 1
    return (array, index) if several else None
