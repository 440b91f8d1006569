"""A flat list of array calls for one set of input shapes, with every array placed in one workspace."""

import bisect
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import blas
from .backend import FLOAT, Array, Backend, Binding, Shape
from .phases import in_phases
from .steps import Block, Step, View

MAX_BYTES = min(2**34, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)  # for one call


class Plan:
    """Never changes once made, so any number of threads may bind and run it."""

    def __init__(
        self,
        inputs: list[View],
        steps: list[Step],
        outputs: list[View | Array],
        threads_blas: bool,
        on_host: bool,
    ) -> None:
        self.steps = steps
        self.multiplies = any(step.function is np.matmul for step in steps)
        self.nbytes = _place_blocks(inputs, steps, outputs)
        needed = self.nbytes + sum(math.prod(output.shape) * FLOAT.itemsize for output in outputs)
        if on_host and needed > MAX_BYTES:  # a GPU refuses for itself what it has no room for
            raise ValueError(f"a call would need {needed} bytes, and the limit is {MAX_BYTES}")

        # Without static_shape every call binds, so binding only fills a table of operands and indexes it.
        self._table: list[Any] = []  # None where a view goes
        self._views: dict[tuple[int, Shape, Shape], int] = {}
        self._constants: list[int] = []
        self._inputs, self._outputs = list(map(self._enter, inputs)), list(map(self._enter, outputs))
        phases = in_phases(steps) if on_host else [[steps]]
        self._phases = [[list(map(self._enter_step, chain)) for chain in phase] for phase in phases]
        self.uses_threads = threads_blas or any(len(phase) > 1 for phase in phases)

    def _enter_step(self, step: Step) -> tuple[Callable[..., object], list[int], list[tuple[str, int]]]:
        named = [(key, self._enter(value)) for key, value in step.keywords.items()]
        return step.function, list(map(self._enter, step.args)), named

    def _enter(self, operand: object) -> int:
        index = len(self._table)
        if isinstance(operand, View):
            place = (operand.block.offset + operand.offset, operand.shape, operand.strides)
            if self._views.setdefault(place, index) != index:
                return self._views[place]
            operand = None
        elif isinstance(operand, np.ndarray):
            self._constants.append(index)
        self._table.append(operand)
        return index

    def bind(self, backend: Backend, memory: Array) -> Binding:
        table = self._table.copy()
        for place, index in self._views.items():
            table[index] = backend.view(memory, *place)
        for index in self._constants:
            table[index] = backend.constant(table[index])
        operand = table.__getitem__
        calls: list[Callable[[], object]] = []
        for phase in self._phases:
            chains = [
                [
                    backend.call(function, *map(operand, args), **{k: table[i] for k, i in named})
                    for function, args, named in chain
                ]
                for chain in phase
            ]
            if len(chains) == 1:
                calls += chains[0]
            else:
                calls.append(partial(blas.side_by_side, [partial(blas.in_order, chain) for chain in chains]))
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
