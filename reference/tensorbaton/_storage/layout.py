"""Checks of dtypes, shapes and views, in Python integers so that nothing can overflow."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


def checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    checked = np.dtype(dtype)
    if checked.hasobject:
        raise TypeError(f"dtype {checked} holds Python objects, which mean nothing in another process")
    if dtype is None or checked.itemsize == 0 or checked.shape:
        raise TypeError(f"a storage needs the dtype of one element, such as 'float32', not {dtype!r}")
    return checked


def _integers(values: Any, what: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values if np.iterable(values) else (values,)))
    except TypeError:
        raise TypeError(f"{what} must be an integer or a tuple of integers, not {values!r}") from None


def checked_shape(shape: Shape, dtype: np.dtype[Any]) -> tuple[int, ...]:
    lengths = (shape,) if type(shape) is int else _integers(shape, "shape")
    if min(lengths, default=0) < 0:
        raise ValueError(f"a shape cannot have a negative length: {shape!r}")
    if math.prod(filter(None, lengths)) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"shape {shape!r} of {dtype} is larger than any address space")
    return lengths


def checked_view(
    array: NDArray[Any], shape: Shape, offset: int, strides: Shape | None
) -> tuple[tuple[int, ...], int, tuple[int, ...]]:
    """The shape of a view that stays inside `array`, and its offset and strides in bytes."""
    lengths, offset = checked_shape(shape, array.dtype), operator.index(offset)
    if strides is None:
        steps = tuple(math.prod(lengths[axis + 1 :]) for axis in range(len(lengths)))
    elif len(steps := _integers(strides, "strides")) != len(lengths):
        raise ValueError(f"shape {lengths} needs {len(lengths)} strides, not {steps}")
    first = end = offset
    if all(lengths):
        reaches = [(length - 1) * step for length, step in zip(lengths, steps, strict=True)]
        first += sum(reach for reach in reaches if reach < 0)
        end += sum(reach for reach in reaches if reach > 0) + 1
    if first < 0 or end > array.size:
        raise ValueError(
            f"a view of shape {lengths} at offset {offset} with strides {steps} covers elements "
            f"[{first}, {end}), outside a storage of {array.size}"
        )
    return lengths, offset * array.itemsize, tuple(step * array.itemsize for step in steps)


def bytes_of(contiguous: NDArray[Any]) -> Any:
    return contiguous.reshape(-1).view(np.uint8)
