"""Turns each run of element-wise steps into one CUDA kernel, whose temporaries stay in registers.

Lengths, strides and numbers are arguments, so new input shapes rarely need new source.
"""

import math
import struct
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..backend import FLOAT, Array, Shape
from ..elementwise import round_to_bfloat16, round_to_float16, select
from ..steps import Block, Step, View

# A kernel's arguments may take 4 KiB, which these reach only with more axes than any array has.
MAX_OPERANDS = 24
MAX_STEPS = 48

# Each of them treats a NaN as NumPy does.
EXPRESSIONS: dict[object, str] = {
    np.copyto: "{0}",
    np.add: "{0} + {1}",
    np.subtract: "{0} - {1}",
    np.multiply: "{0} * {1}",
    np.divide: "{0} / {1}",
    np.power: "powf({0}, {1})",
    np.maximum: "{0} > {1} || {0} != {0} ? {0} : {1}",
    np.minimum: "{0} < {1} || {0} != {0} ? {0} : {1}",
    np.fmax: "{0} > {1} || {1} != {1} ? {0} : {1}",
    np.logaddexp: "({0} > {1} ? {0} : {1}) + log1pf({0} == {1} ? 1.0f : expf(-fabsf({0} - {1})))",
    np.negative: "-{0}",
    np.reciprocal: "1.0f / {0}",
    np.square: "{0} * {0}",
    np.sign: "{0} > 0 ? 1.0f : {0} < 0 ? -1.0f : {0}",
    np.abs: "fabsf({0})",
    np.equal: "{0} == {1}",
    np.not_equal: "{0} != {1}",
    np.greater: "{0} > {1}",
    np.greater_equal: "{0} >= {1}",
    np.less: "{0} < {1}",
    np.less_equal: "{0} <= {1}",
    np.logical_and: "{0} != 0 && {1} != 0",
    np.logical_or: "{0} != 0 || {1} != 0",
    np.logical_xor: "({0} != 0) != ({1} != 0)",
    np.logical_not: "{0} == 0",
    select: "{0} != 0 ? {1} : {2}",
    round_to_float16: "float(__half({0}))",
    round_to_bfloat16: "float(__nv_bfloat16({0}))",
    **{
        ufunc: f"{ufunc.__name__}f({{0}})"
        for ufunc in (np.sqrt, np.exp, np.expm1, np.log, np.tanh, np.sin, np.cos, np.floor, np.ceil)
    },
}

_HEADERS = {"__half": "cuda_fp16.h", "__nv_bfloat16": "cuda_bf16.h"}

_SOURCE = """
struct Sizes {{
    long long count, lengths[{axes}], strides[{arrays}][{axes}];
    double numbers[{numbers} + 1];
    float* arrays[{arrays}];
}};

extern "C" __global__ void fused(const Sizes sizes) {{
    unsigned rest = blockIdx.x * blockDim.x + threadIdx.x;
    if (rest >= sizes.count) return;
    long long at[{arrays}] = {{}};
    #pragma unroll
    for (int axis = {axes} - 1; axis >= 0; --axis) {{
        unsigned length = sizes.lengths[axis], position = axis ? rest % length : rest;
        rest /= length;
        #pragma unroll
        for (int array = 0; array < {arrays}; ++array) at[array] += position * sizes.strides[array][axis];
    }}
    {body}
}}
"""


class Fused(NamedTuple):
    """Stands in a step where a function would, with the kernel's arrays as the step's arguments."""

    source: str
    threads: int
    sizes: bytes  # the kernel's argument, but for the addresses at its end


class _Access(NamedTuple):
    """Which element of an array each thread touches. Equal ones touch the same."""

    memory: Hashable  # a block, or the identity of a constant
    offset: int
    strides: Shape  # in elements, along the kernel's axes


class _Assignment(NamedTuple):
    expression: str
    target: _Access
    sources: list[_Access | np.float32]


class _Run:
    """Steps in which no thread reads or writes what another writes."""

    def __init__(self, lengths: Shape) -> None:
        self.lengths = lengths
        self.assignments: list[_Assignment] = []
        self.arrays: dict[_Access, View | Array] = {}

    def takes(self, lengths: Shape, new: _Assignment) -> bool:
        assignments = [*self.assignments, new]
        operands = [operand for each in assignments for operand in (each.target, *each.sources)]
        accesses = {operand for operand in operands if isinstance(operand, _Access)}
        numbers = sum(not isinstance(operand, _Access) for operand in operands)
        written = {each.target.memory for each in assignments}
        shared = sum(access.memory in written for access in accesses) > len(written)
        inputs = sum(access.memory not in written for access in accesses) + numbers
        small = inputs + len(written) <= MAX_OPERANDS and len(assignments) <= MAX_STEPS
        return lengths == self.lengths and small and not shared

    def step(self, needed_later: set[Block]) -> Step:
        body: list[str] = []
        names: dict[_Access, str] = {}  # of the variables that hold their latest values
        places: dict[_Access, int] = {}
        numbers: list[float] = []

        def element(access: _Access) -> str:
            return "sizes.arrays[{0}][at[{0}]]".format(places.setdefault(access, len(places)))

        def variable(value: str) -> str:
            body.append(f"const float v{len(body)} = {value};")
            return f"v{len(body) - 1}"

        def read(source: _Access | np.float32) -> str:
            if not isinstance(source, _Access):
                numbers.append(float(source))
                return variable(f"sizes.numbers[{len(numbers) - 1}]")
            return names.get(source) or names.setdefault(source, variable(element(source)))

        for expression, target, sources in self.assignments:
            names[target] = variable(expression.format(*map(read, sources)))
        targets = dict.fromkeys(each.target for each in self.assignments)
        kept = [target for target in targets if target.memory in needed_later] or targets
        body += [f"{element(target)} = {names[target]};" for target in kept]

        lengths, *strides = _merged(self.lengths, [access.strides for access in places])
        source = _SOURCE.format(
            axes=len(lengths),
            arrays=len(places),
            numbers=len(numbers),
            body="\n    ".join(body),
        )
        integers = [math.prod(lengths), *lengths, *(stride for each in strides for stride in each)]
        sizes = struct.pack(f"{len(integers)}q{len(numbers) + 1}d", *integers, *numbers, 0)
        kernel: Any = Fused(with_headers(source), math.prod(lengths), sizes)
        return Step(kernel, tuple(self.arrays[access] for access in places), {})


def fused(steps: list[Step], outputs: list[View | Array]) -> list[Step]:
    items: list[Step | _Run] = []
    for step in steps:
        if step.function not in EXPRESSIONS:
            items.append(step)
            continue
        target, *sources = step.args if step.function is np.copyto else (step.keywords["out"], *step.args)
        # Neighbouring threads write neighbouring elements.
        axes = [axis for axis, length in enumerate(target.shape) if length > 1]
        axes.sort(key=dict(enumerate(map(abs, target.strides))).__getitem__, reverse=True)
        lengths = tuple(target.shape[axis] for axis in axes)
        accesses = [_access(operand, len(target.shape), axes) for operand in (target, *sources)]
        assignment = _Assignment(EXPRESSIONS[step.function], accesses[0], accesses[1:])
        run = items[-1] if items else None
        if not isinstance(run, _Run) or not run.takes(lengths, assignment):
            items.append(run := _Run(lengths))
        run.assignments.append(assignment)
        run.arrays.update(
            pair for pair in zip(accesses, (target, *sources), strict=True) if pair[0] is not pair[1]
        )

    needed_later, result = _blocks(outputs), []
    for item in reversed(items):
        step = item.step(needed_later) if isinstance(item, _Run) else item
        needed_later |= _blocks([*step.args, *step.keywords.values()])
        result.append(step)
    return result[::-1]


def with_headers(source: str) -> str:
    """Only with those that it needs, since they are slow to compile."""
    return "".join(f"#include <{header}>\n" for name, header in _HEADERS.items() if name in source) + source


def _blocks(operands: Iterable[object]) -> set[Block]:
    return {operand.block for operand in operands if isinstance(operand, View)}


def _access(operand: Any, rank: int, axes: list[int]) -> Any:
    """A number stays as it is."""
    if not isinstance(operand, View | np.ndarray):
        return operand
    own = [s // FLOAT.itemsize * (n > 1) for s, n in zip(operand.strides, operand.shape, strict=True)]
    strides = tuple(([0] * rank + own)[-rank:][axis] for axis in axes)
    if isinstance(operand, View):
        return _Access(operand.block, operand.offset, strides)
    return _Access(id(operand), 0, strides)


def _merged(lengths: Shape, strides: list[Shape]) -> list[Shape]:
    """The lengths, then each array's strides, with axes joined where all allow: each costs a division."""
    axes: list[list[int]] = []
    for length, *steps in zip(lengths, *strides, strict=True):
        if axes and axes[-1][1:] == [step * length for step in steps]:
            length *= axes.pop()[0]
        axes.append([length, *steps])
    return list(zip(*axes or [[1] * (1 + len(strides))], strict=True))
