"""What kernels are written against: it records array calls in place of making them.

A kernel handles two kinds of NumPy array. Constants are read-only and hold real values. Placeholders are
views of memory that is never touched; only their shapes, strides and offsets count. So slicing and
transposing are plain NumPy and cost nothing at run time, and "channels last" is a matter of strides:
between kernels every array has the shape that the graph gives it.
"""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from . import tuning
from .backend import FLOAT, Array, Shape
from .plan import Plan
from .steps import Block, Step, View

MAX_ELEMENTS = 2**31  # in one array
MAX_STEPS = 500_000


class _Untouched(np.ndarray[Any, Any]):
    block: Block


def constant(array: Array) -> Array:
    array.flags.writeable = False
    return array


def is_constant(array: Array) -> bool:
    return _memory_of(array) is None


def _memory_of(array: Any) -> _Untouched | None:
    while array is not None and not isinstance(array, _Untouched):
        array = getattr(array, "base", None)
    return array


class Planner:
    for_gpu = False

    def __init__(self, prepared: dict[Hashable, Array]) -> None:
        self.node = 0  # the position of the node being planned
        self.advice = ""  # what an earlier kernel suspects to be the cause, should shapes not fit later
        self._prepared = prepared
        self._steps: list[Step] = []
        self._threads_blas = False

    def finish(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Plan:
        views = list(map(_operand, outputs))
        threads_blas = self._threads_blas and not self.for_gpu
        return Plan(
            list(map(_operand, inputs)), self._final_steps(views), views, threads_blas, not self.for_gpu
        )

    def _final_steps(self, outputs: list[View | Array]) -> list[Step]:
        return self._steps

    def empty(self, shape: Sequence[int], like: Array | None = None) -> Array:
        """A new placeholder, in C order or with its axes ordered in memory as those of `like`."""
        size = math.prod(shape)
        if min(shape) < 1 or size > MAX_ELEMENTS:
            raise ValueError(
                f"it would need an array of shape {tuple(shape)}: 1 to {MAX_ELEMENTS} elements fit"
            )
        memory = _Untouched(size, FLOAT)
        memory.block = Block(memory.nbytes)
        if like is None:
            return np.ndarray(shape, FLOAT, memory)
        order = _memory_order(like)
        return _restored(np.ndarray([shape[axis] for axis in order], FLOAT, memory), order)

    def call(self, function: Callable[..., object], *args: object, **keywords: object) -> None:
        if len(self._steps) == MAX_STEPS:
            raise ValueError(f"the plan passes the limit of {MAX_STEPS} steps")
        named = {key: _operand(value) for key, value in keywords.items()}
        self._steps.append(Step(function, tuple(map(_operand, args)), named))

    def prepared(self, tag: str, function: Callable[..., Array], *arrays: Array) -> Array:
        """`function(*arrays)`: for constants worked out once and shared by all plans, else on every call.

        `tag` tells apart the things that one node prepares.
        """
        if not all(map(is_constant, arrays)):
            result = self.empty(function(*(np.ones(array.shape, FLOAT) for array in arrays)).shape)
            self.call(lambda *values, out: np.copyto(out, function(*values)), *arrays, out=result)
            return result
        key = (self.node, tag, *(array.shape for array in arrays))
        if key not in self._prepared:
            self._prepared[key] = constant(np.ascontiguousarray(function(*arrays), FLOAT))
        return self._prepared[key]

    def copy(self, target: Array, source: Array | float) -> None:
        if isinstance(source, np.ndarray) and source.shape == target.shape:
            planar = target.strides[-1] == FLOAT.itemsize != source.strides[-1]
            if planar and not self.for_gpu and tuning.copies_by_channel(target.shape):
                for channel in range(target.shape[-1]):
                    self.call(np.copyto, target[..., channel], source[..., channel])
                return
        self.call(np.copyto, target, source)

    def contiguous(self, x: Array) -> Array:
        if x.flags.c_contiguous:
            return x
        result = self.empty(x.shape)
        self.copy(result, x)
        return result

    def reshape(self, x: Array, shape: Sequence[int]) -> Array:
        return self.contiguous(x).reshape(shape)

    def padded(self, x: Array, widths: Sequence[tuple[int, int]], value: float = 0.0) -> Array:
        """`x` in C order, with `widths` elements of `value` before and after it along each axis."""
        if not any(map(any, widths)):
            return self.contiguous(x)
        result = inside = self.empty(
            [length + sum(both) for length, both in zip(x.shape, widths, strict=True)]
        )
        for axis, (before, after) in enumerate(widths):
            end = before + x.shape[axis]
            if before:
                self.copy(along(inside, axis, 0, before), value)
            if after:
                self.copy(along(inside, axis, end, None), value)
            inside = along(inside, axis, before, end)
        self.copy(inside, x)
        return result

    def matmul(self, left: Array, right: Array, out: Array | None = None) -> Array:
        if out is None:
            out = self.empty((*left.shape[:-1], right.shape[-1]))
        self._threads_blas |= tuning.blas_may_use_threads(left.shape[-2], left.shape[-1], right.shape[-1])
        self.call(np.matmul, left, right, out=out)
        return out

    def weigh_windows(self, windows: Array, taps: Array, out: Array) -> None:
        """From (batch, *space, channel, *kernel) and (*kernel, channel) to (batch, *space, channel)."""
        space, kernel = "xyz"[: taps.ndim - 1], "ijk"[: taps.ndim - 1]
        self.call(np.einsum, f"n{space}c{kernel},{kernel}c->n{space}c", windows, taps, out=out)

    def apply(self, function: Callable[..., object], *operands: Array | float) -> Array:
        """An element-wise call. A ufunc runs in place whenever an operand is not needed afterwards."""
        arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        result = self.empty(shape, next((array for array in arrays if array.shape == shape), None))
        self.call(function, *operands, out=result)
        return result

    def bound(self, ufunc: np.ufunc, x: Array, limit: float) -> Array:
        """`np.maximum` or `np.minimum` with a number, which are vectorised well only against an array."""
        order = _memory_order(x)
        dense = x.transpose(order)
        length = largest_divisor(x.size, tuning.ROW_ELEMENTS)
        if self.for_gpu or not dense.flags.c_contiguous or length < min(x.size, 256):
            return self.apply(ufunc, x, limit)
        result = self.apply(ufunc, dense.reshape(-1, length), _row_of(limit)[:length])
        return _restored(result.reshape(dense.shape), order)

    def per_channel(
        self, ufunc: np.ufunc, x: Array, vector: Array, tag: str, axis: int = 1, in_place: bool = False
    ) -> Array:
        """`ufunc(x, vector)` with `vector` along `axis`."""
        rows = last = np.moveaxis(x, axis, -1)
        repeats = tuning.ROW_ELEMENTS // len(vector)
        if last.flags.c_contiguous and repeats > 1 and is_constant(vector) and not self.for_gpu:
            length = largest_divisor(x.size // len(vector), repeats) * len(vector)
            rows = last.reshape(-1, length)
            vector = self.prepared(f"repeated {tag}", lambda values: np.tile(values, repeats), vector)[
                :length
            ]
        result = rows if in_place else self.empty(rows.shape, rows)
        self.call(ufunc, rows, vector, out=result)
        return np.moveaxis(result.reshape(last.shape), -1, axis)

    def reduce(self, function: Callable[..., object], x: Array, axes: Sequence[int]) -> Array:
        """`np.sum`, `np.max` or `np.min`, keeping the axes. One at a time, so long sums lose less."""
        for axis in axes:
            if x.shape[axis] > 1:
                result = self.empty(resized(x.shape, axis, 1), x)
                self.reduce_into(function, x, axis, result)
                x = result
        return x

    def reduce_into(
        self, function: Callable[..., object], x: Array, axis: int, out: Array, overlapping: bool = False
    ) -> None:
        pairwise = self.for_gpu or (abs(x.strides[axis]) == FLOAT.itemsize and not overlapping)
        if function in (np.sum, np.mean) and x.shape[axis] > tuning.LONGEST_FLOAT32_SUM and not pairwise:
            self.call(_in_float64, function, x, axis, out)
        else:
            self.call(function, x, axis=axis, out=out, keepdims=True)

    def mean(self, x: Array, axes: Sequence[int]) -> Array:
        total = self.reduce(np.sum, x, axes)
        return self.apply(np.divide, total, float(x.size // total.size))


def _in_float64(function: Callable[..., Any], x: Array, axis: int, out: Array) -> None:
    out[...] = function(x, axis=axis, dtype=np.float64, keepdims=True)


def along(x: Array, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop, step),)]


def resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _operand(value: Any) -> Any:
    if isinstance(value, float):
        return np.float32(value)
    if not isinstance(value, np.ndarray):
        return value
    memory = _memory_of(value)
    if memory is None:
        assert not value.flags.writeable, "a kernel copied a placeholder, or did not mark a constant"
        return value
    return View(memory.block, value.ctypes.data - memory.ctypes.data, value.shape, value.strides)


def _memory_order(x: Array) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))


def _restored(x: Array, order: list[int]) -> Array:
    return x.transpose([order.index(axis) for axis in range(x.ndim)])


@functools.lru_cache(maxsize=256)
def largest_divisor(number: int, most: int) -> int:
    return next(divisor for divisor in range(min(number, most), 0, -1) if number % divisor == 0)


@functools.lru_cache(maxsize=16)
def _row_of(value: float) -> Array:
    return constant(np.full(tuning.ROW_ELEMENTS, value, FLOAT))
