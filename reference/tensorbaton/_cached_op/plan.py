"""A flat list of array calls for one set of input shapes, with every array placed in one workspace."""

import bisect
import functools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .backend import ALIGNMENT, FLOAT, Array, Backend, Shape

MAX_BYTES = min(2**34, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)  # for one call


class Block:
    """A stretch of the workspace, in use from step `first` to step `last`."""

    __slots__ = ("first", "last", "nbytes", "offset")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes + -nbytes % ALIGNMENT
        self.first: int | None = None
        self.last = self.offset = 0

    def use(self, step: int) -> None:
        if self.first is None:
            self.first = step
        self.last = step


class View(NamedTuple):
    block: Block
    offset: int
    shape: Shape
    strides: Shape

    def elements(self) -> tuple[object, ...]:
        """Equal for views that put the same elements at the same places in their blocks."""
        return self.offset, self.shape, [s for s, n in zip(self.strides, self.shape, strict=True) if n > 1]


class Step(NamedTuple):
    function: Callable[..., object]
    args: tuple[Any, ...]  # views, constant arrays and plain values
    keywords: dict[str, Any]


class Binding(NamedTuple):
    """A plan applied to one workspace."""

    plan: "Plan"
    inputs: list[Array]
    calls: list[Callable[[], object]]
    outputs: list[Array]


class Plan:
    """Never changes once made, so any number of threads may bind and run it."""

    def __init__(
        self, inputs: list[View], steps: list[Step], outputs: list[View | Array], threads_blas: bool
    ) -> None:
        self.threads_blas = threads_blas
        self.nbytes = _place_blocks(inputs, steps, outputs)
        needed = self.nbytes + sum(math.prod(output.shape) * FLOAT.itemsize for output in outputs)
        if needed > MAX_BYTES:
            raise ValueError(f"a call would need {needed} bytes, and the limit is {MAX_BYTES}")

        # Binding happens on every call without static_shape, so it only fills a table and indexes it.
        self._views: list[tuple[int, Shape, Shape]] = []
        self._constants: list[Array] = []
        self._values: list[Any] = []
        places: dict[object, tuple[list[Any], int]] = {}

        def place(operand: Any) -> object:
            if isinstance(operand, View):
                operand = key = (operand.block.offset + operand.offset, operand.shape, operand.strides)
                table: list[Any] = self._views
            else:
                key, table = id(operand), self._constants if isinstance(operand, np.ndarray) else self._values
            if key not in places:
                places[key] = table, len(table)
                table.append(operand)
            return key

        groups = [inputs, outputs, *((*step.args, *step.keywords.values()) for step in steps)]
        keys = [[place(operand) for operand in group] for group in groups]
        starts = {id(self._views): 0, id(self._constants): len(self._views)}
        starts[id(self._values)] = len(self._views) + len(self._constants)
        position = {key: starts[id(table)] + index for key, (table, index) in places.items()}
        self._inputs, self._outputs, *operands = ([position[key] for key in group] for group in keys)
        self._steps = [
            (
                step.function,
                used[: len(step.args)],
                list(zip(step.keywords, used[len(step.args) :], strict=True)),
            )
            for step, used in zip(steps, operands, strict=True)
        ]

    def bind(self, backend: Backend, memory: Array) -> Binding:
        table = [backend.view(memory, *view) for view in self._views]
        table += map(backend.constant, self._constants)
        table += self._values
        operand = table.__getitem__
        calls: list[Callable[[], object]] = [
            functools.partial(
                backend.function(function), *map(operand, args), **{k: table[i] for k, i in named}
            )
            for function, args, named in self._steps
        ]
        return Binding(self, list(map(operand, self._inputs)), calls, list(map(operand, self._outputs)))


def _place_blocks(inputs: list[View], steps: list[Step], outputs: list[View | Array]) -> int:
    """Give each block an offset that no other block uses while it lives. Returns the workspace's size."""
    blocks: dict[Block, None] = {}
    moments: list[Sequence[object]] = [inputs, *((*s.args, *s.keywords.values()) for s in steps), outputs]
    for moment, operands in enumerate(moments):
        for view in operands:
            if isinstance(view, View):
                view.block.use(moment)
                blocks[view.block] = None
    starting, ending = defaultdict(list), defaultdict(list)
    for block in blocks:
        starting[block.first].append(block)
        ending[block.last].append(block)

    heap = _Heap()
    for moment, step in enumerate([None, *steps]):
        for block in starting[moment]:
            if step and (dying := _overwritable(step, block, moment)):
                block.offset = dying.offset
                ending[moment].remove(dying)
            else:
                block.offset = heap.take(block.nbytes)
        for block in ending[moment]:
            heap.give(block.offset, block.nbytes)
    return heap.size


def _overwritable(step: Step, result: Block, moment: int) -> Block | None:
    """An operand whose place the result of an element-wise step can take: this is what works in place."""
    out = step.keywords.get("out")
    if (
        not isinstance(step.function, np.ufunc)
        or step.function.signature
        or not out
        or out.block is not result
    ):
        return None
    views = [operand for operand in step.args if isinstance(operand, View)]
    for block in (view.block for view in views):
        aligned = all(view.elements() == out.elements() for view in views if view.block is block)
        if aligned and block.last == moment and block.nbytes == result.nbytes:
            return block
    return None


class _Heap:
    """First fit, which keeps the work in the low, warm part of the workspace."""

    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # (start, end), in order, never adjacent

    def take(self, nbytes: int) -> int:
        for index, (start, end) in enumerate(self._holes):
            if end - start >= nbytes or end == self.size:
                self._holes[index : index + 1] = [(start + nbytes, end)] if end - start > nbytes else []
                break
        else:
            start = self.size
        self.size = max(self.size, start + nbytes)
        return start

    def give(self, start: int, nbytes: int) -> None:
        end = start + nbytes
        index = bisect.bisect(self._holes, (start, end))
        if index < len(self._holes) and self._holes[index][0] == end:
            end = self._holes.pop(index)[1]
        if index and self._holes[index - 1][1] == start:
            index -= 1
            start = self._holes.pop(index)[0]
        self._holes.insert(index, (start, end))
