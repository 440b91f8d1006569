"""Cuts a plan's large steps into pieces, and finds the pieces that can run side by side.

The cuts depend on shapes alone. So every call makes the same NumPy calls, on however many threads, and gives the
same bits. A chain takes one piece through several steps, while that piece is still in the core's cache.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import tuning
from .backend import FLOAT
from .steps import Step, View

Phase: TypeAlias = list[list[Step]]  # chains, which touch no memory that another one writes
_Span: TypeAlias = tuple[int, int]  # of bytes in the workspace
_LONGEST_PHASE = 48  # steps, which bounds the search for clashes


class _Piece(NamedTuple):
    step: Step
    reads: list[_Span]
    writes: list[_Span]


class _Chain:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._touched: set[_Span] = set()
        self._written: set[_Span] = set()

    def add(self, piece: _Piece) -> None:
        self.steps.append(piece.step)
        self._touched.update(piece.reads, piece.writes)
        self._written.update(piece.writes)

    def clashes(self, piece: _Piece) -> bool:
        return _meet(piece.reads, self._written) or _meet(piece.writes, self._touched)


def in_phases(steps: list[Step]) -> list[Phase]:
    """The blocks must have their places."""
    phases: list[list[_Chain]] = [[]]
    length = 0
    for step in steps:
        chains, cuttable = phases[-1], _Cuttable.of(step)
        count = cuttable.usual_count() if cuttable else 1
        if count == 1 and len(chains) == 1:
            chains[0].steps.append(step)  # nothing joins a lone chain, so its memory is of no interest
            continue
        pieces = cuttable.pieces(count) if cuttable else [_piece(step, None)]
        homes = _homes(pieces, chains) if len(chains) > 1 and length < _LONGEST_PHASE else None
        if homes is None:
            phases.append(chains := [_Chain() for _ in pieces])
            homes, length = chains, 0
        for piece, home in zip(pieces, homes, strict=True):
            home.add(piece)
        length += 1
    return [[chain.steps for chain in chains] for chains in phases if chains]


def _homes(pieces: list[_Piece], chains: list[_Chain]) -> list[_Chain] | None:
    """The chain that each piece can join, if there is one, and if that does not leave the work to few."""
    homes = []
    for number, piece in enumerate(pieces):
        clashing = [chain for chain in chains if chain.clashes(piece)]
        if len(clashing) > 1:
            return None
        homes.append(clashing[0] if clashing else chains[number * len(chains) // len(pieces)])
    return homes if len(set(homes)) >= min(len(pieces), len(chains)) else None


class _Cuttable(NamedTuple):
    """A step in which each stretch of the result, along some axes, needs only that stretch of the operands."""

    step: Step
    out: View
    labels: list[Sequence[object]]  # for each argument, the axis of the result that each of its axes follows
    microseconds: float

    @classmethod
    def of(cls, step: Step) -> "_Cuttable | None":
        function, args, keywords = step
        out = args[0] if function is np.copyto else keywords.get("out")
        if not isinstance(out, View) or not out.shape or keywords.keys() - {"out"}:
            return None
        rank, size = len(out.shape), math.prod(out.shape)
        ranks = [len(getattr(operand, "shape", ())) for operand in args]
        labels: list[Sequence[object]] = [range(rank - each, rank) for each in ranks]
        if function is np.matmul:
            labels = [[*labels[0][:-1], None], [*labels[1][:-2], None, rank - 1]]
            cost = tuning.product_microseconds(size * args[0].shape[-1], math.prod(args[1].shape))
        elif function is np.einsum:
            *given, wanted = args[0].replace("->", ",").split(",")
            labels = [[], *([wanted.find(letter) for letter in letters] for letters in given)]
            cost = tuning.pass_microseconds(math.prod(args[1].shape))
        elif function is np.copyto or (isinstance(function, np.ufunc) and not function.signature):
            start, end = _span(out)
            # A sparse write is cheap, but uncut it would keep the steps around it from forming chains.
            cost = tuning.pass_microseconds(max(size, (end - start) // FLOAT.itemsize))
        else:
            return None
        for operand in args:
            if isinstance(operand, View) and operand.block is out.block and operand != out:
                return None  # NumPy minds an overlap only within one call
        return cls(step, out, labels, cost)

    def usual_count(self) -> int:
        return min(tuning.pieces(self.microseconds), max(self.out.shape))

    def pieces(self, count: int) -> list[_Piece]:
        if count == 1:
            return [_piece(self.step, self.out)]
        axis = min(range(len(self.out.shape)), key=lambda axis: self._drawback(axis, count))
        function, args, keywords = self.step
        length, pieces = self.out.shape[axis], []
        while count > 2 and self._repacks(axis) and length < count * tuning.ROWS_TO_A_PIECE:
            count //= 2
        count = min(count, length)
        for number in range(count):
            start, stop = length * number // count, length * (number + 1) // count
            parts = [
                _part(operand, labels.index(axis), start, stop) if axis in labels else operand
                for operand, labels in zip(args, self.labels, strict=True)
            ]
            out = _part(self.out, axis, start, stop)
            pieces.append(_piece(Step(function, tuple(parts), keywords and {**keywords, "out": out}), out))
        return pieces

    def _repacks(self, axis: int) -> bool:
        """Whether each piece is a smaller product, which goes through all of the other operand."""
        return self.step.function is np.matmul and axis >= len(self.out.shape) - 2

    def _drawback(self, axis: int, count: int) -> tuple[float, int]:
        """Of two equally good axes the outer is better, since the steps before and after are likely cut there."""
        length = self.out.shape[axis]
        slowest = math.ceil(length / count) * count / length
        if self._repacks(axis):
            slowest *= 1 + tuning.ROWS_TO_A_PIECE / 8 * count / length
        elif abs(self.out.strides[axis]) == FLOAT.itemsize:  # the inner loops get shorter
            slowest *= 1 + tuning.ROW_ELEMENTS / 8 * count / length
        return round(slowest * 4), -abs(self.out.strides[axis])


def _part(operand: Any, axis: int, start: int, stop: int) -> Any:
    if operand.shape[axis] == 1:  # it is broadcast
        return operand
    if not isinstance(operand, View):
        return operand[(slice(None),) * axis + (slice(start, stop),)]
    block, offset, shape, strides = operand
    return View(
        block, offset + start * strides[axis], (*shape[:axis], stop - start, *shape[axis + 1 :]), strides
    )


def _piece(step: Step, out: View | None) -> _Piece:
    """Without `out`, it may write to any of its operands."""
    spans = [_span(view) for view in (*step.args, *step.keywords.values()) if isinstance(view, View)]
    return _Piece(step, spans, spans if out is None else [_span(out)])


def _span(view: View) -> _Span:
    start = end = view.block.offset + view.offset
    for length, stride in zip(view.shape, view.strides, strict=True):
        if stride > 0:
            end += (length - 1) * stride
        else:
            start += (length - 1) * stride
    return start, end + FLOAT.itemsize


def _meet(some: list[_Span], others: set[_Span]) -> bool:
    for start, end in some:
        for other_start, other_end in others:
            if start < other_end and other_start < end:
                return True
    return False
