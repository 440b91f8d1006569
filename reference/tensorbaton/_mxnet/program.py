"""A graph and its parameters, checked and made into what a cached op runs."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _cuda
from .._cached_op.backend import FLOAT, Array
from .._cached_op.planner import Planner, constant
from .._cached_op.program import Program
from .attributes import Attrs
from .graph import Graph
from .kernels import arithmetic, convolution, expect, normalisation
from .node import VARIABLE, Entry, Node, reachable
from .operators import OPERATORS
from .resolving import Unsupported, listing, output_count, resolve, suggestion

_CPU_ONLY = "it runs only on the CPU; graph.with_outputs gives the part of the graph that comes before it"


@dataclass(slots=True)
class _Operation:
    kernel: Any
    attrs: Attrs
    inputs: list[Entry]


class GraphProgram(Program):
    def __init__(self, graph: Graph, params: Mapping[Any, Any], planner: type[Planner]) -> None:
        super().__init__(planner)
        self._nodes, self._heads = reachable(graph.nodes, graph.heads)
        if not self._heads:
            raise ValueError("the graph is empty")
        self._operations = _needed(_operations(self._nodes, self._heads, planner.for_gpu), self._heads)
        self._readers: dict[Entry, Node] = {}  # the first of each, for messages
        for index, operation in self._operations.items():
            for entry in operation.inputs:
                self._readers.setdefault(entry, self._nodes[index])

        self._variables: dict[str, list[Entry]] = defaultdict(list)
        for entry in sorted({*self._readers, *self._heads}):
            if self._nodes[entry[0]].op == VARIABLE:
                self._variables[self._nodes[entry[0]].name].append(entry)
        self._labels = {node.name for node in self._nodes if node.op == VARIABLE} - self._variables.keys()
        self._indices = {  # the variables that may be integers
            self._nodes[index].name
            for node in self._nodes
            if node.op != VARIABLE
            for (index, _), role in zip(node.inputs, OPERATORS[node.op].inputs, strict=False)
            if role == "indices" and self._nodes[index].op == VARIABLE
        }
        self._constants: dict[Entry, Array] = {}
        keys = _keys_by_name(params)
        with np.errstate(all="ignore"):
            for name in filter(keys.__contains__, self._variables):
                value = constant(
                    self._checked(name, _cuda.to_host(params[keys[name]], name)).astype(FLOAT, "C")
                )
                self._constants |= dict.fromkeys(self._variables[name], value)
            self._fold_batch_norms()
        self.inputs = tuple(name for name in self._variables if name not in keys)
        self._input_set = frozenset(self.inputs)

    def arguments(self, given: dict[str, Any]) -> list[Array]:
        if given.keys() != self._input_set:
            self._check_names(given)
        return [self._checked(name, given[name]) for name in self.inputs]

    def record(self, planner: Planner, inputs: list[Array]) -> list[Array]:
        values = dict(self._constants)
        for name, placeholder in zip(self.inputs, inputs, strict=True):
            values |= dict.fromkeys(self._variables[name], placeholder)
        for planner.node, operation in self._operations.items():
            try:
                result = operation.kernel(planner, operation.attrs, *(values[e] for e in operation.inputs))
                for output, array in enumerate(result if isinstance(result, list) else [result]):
                    expect.rank(array, 1)
                    values[planner.node, output] = array
            except (ValueError, MemoryError) as error:
                node = self._nodes[planner.node]
                seen = (
                    f"{self._nodes[e[0]].name!r} {values[e].shape}" for e in node.inputs[:8] if e in values
                )
                given = (f"{name!r} {x.shape}" for name, x in zip(self.inputs[:8], inputs, strict=False))
                raise ValueError(
                    f"{node}: {error}. Its inputs are {', '.join(seen)}; the call's are {', '.join(given)}"
                ) from None
        return [values[head] for head in self._heads]

    def _fold_batch_norms(self) -> None:
        """Move each BatchNorm into the convolution before it, unless something else needs what lies between."""
        uses = Counter(
            [*self._heads, *(e for operation in self._operations.values() for e in operation.inputs)]
        )
        for index, norm in self._operations.items():
            if norm.kernel is not normalisation.batch_norm or norm.attrs.axis != 1:
                continue
            source = norm.inputs[0]
            conv = self._operations.get(source[0])
            if conv is None or conv.kernel is not convolution.convolution or uses[source] > 1:
                continue
            entries = norm.inputs[1:] + conv.inputs[2:]
            vectors = [self._constants[entry] for entry in entries if entry in self._constants]
            fit = [vector.shape for vector in vectors] == [(conv.attrs.num_filter,)] * len(entries)
            if not fit or conv.inputs[1] not in self._constants:
                continue  # passed on each call, or wrong and for the kernels to report
            scale, shift = normalisation.scale_and_shift(norm.attrs, *vectors[:4])
            conv.attrs.scale = constant(scale.astype(FLOAT))
            bias = (index, -1)
            self._constants[bias] = constant((shift + scale * sum(vectors[4:])).astype(FLOAT))
            conv.inputs[2:] = [bias]
            norm.kernel, norm.inputs = arithmetic.identity, [source]

    def _checked(self, name: str, value: Any) -> Array:
        array: Array = value
        if type(array) is not np.ndarray:
            array = (_cuda.as_array if self._planner.for_gpu else _cuda.to_host)(value, name)
            array = array if _cuda.on_gpu(array) else np.asarray(array)
        if array.dtype.kind not in ("fiu" if name in self._indices else "f"):
            raise TypeError(f"{self._role(name)} is {array.dtype}: expected float32, float16 or float64")
        if not array.size or array.ndim > expect.MAX_AXES:
            expected = f"at least one element, and at most {expect.MAX_AXES} axes"
            raise ValueError(f"{self._role(name)} has shape {array.shape}: expected {expected}")
        return array if array.ndim else array.reshape(1)

    def _check_names(self, given: dict[str, Any]) -> None:
        missing = [name for name in self.inputs if name not in given]
        problems = [
            f"{name!r} is a parameter, fixed when the op was made"
            if name in self._variables
            else f"the graph has no input {name!r}{suggestion(name, [*missing, *self._labels])}"
            for name in given
            if name not in self._input_set and name not in self._labels
        ]
        if missing:
            others = f"; nor are {listing(missing[1:])}" if missing[1:] else ""
            problems.append(f"{self._role(missing[0])} is neither in params nor passed by keyword{others}")
        if problems:
            raise ValueError("; ".join(problems))

    def _role(self, name: str) -> str:
        reader = self._readers.get(self._variables[name][0])
        return f"input {name!r}" + (f" of {reader}" if reader else "")


def _operations(nodes: list[Node], heads: list[Entry], for_gpu: bool) -> dict[int, _Operation]:
    operations = {}
    refused: dict[tuple[str, str], list[str]] = defaultdict(list)
    for index, node in enumerate(nodes):
        if node.op != VARIABLE:
            try:
                operator, attrs = resolve(node)
            except Unsupported as error:
                for problem in error.problems:
                    refused[node.op, problem].append(node.name)
            else:
                if for_gpu and not operator.on_gpu:
                    refused[node.op, _CPU_ONLY].append(node.name)
                inputs = node.inputs[:-1] if "label" in operator.inputs else node.inputs
                operations[index] = _Operation(operator.kernel, attrs, list(inputs))
    counts = {index: output_count(nodes[index]) or 1 for index in operations}
    for index, output in sorted({*heads, *(entry for node in nodes for entry in node.inputs)}):
        if (index in operations or nodes[index].op == VARIABLE) and output >= counts.get(index, 1):
            refused[nodes[index].op, f"it has no output {output} at inference"].append(nodes[index].name)
    if refused:
        lines = (f"\n  {op} at {listing(names)}: {problem}" for (op, problem), names in refused.items())
        raise ValueError(f"the graph cannot run:{''.join(lines)}")
    return operations


def _needed(operations: dict[int, _Operation], heads: list[Entry]) -> dict[int, _Operation]:
    """Without those that only prepare labels."""
    wanted = {index for index, _ in heads}
    for index in reversed(operations):
        if index in wanted:
            wanted.update(source for source, _ in operations[index].inputs)
    return {index: operation for index, operation in operations.items() if index in wanted}


def _keys_by_name(params: Mapping[Any, Any]) -> dict[str, str]:
    keys: dict[str, str] = {}
    for key in params:
        if not isinstance(key, str):
            raise TypeError(f"parameters are found by name, and one has the key {key!r} in place of a name")
        name = key[4:] if key.startswith(("arg:", "aux:")) else key
        if keys.setdefault(name, key) != key:
            raise ValueError(f"parameter {name!r} is given twice, as {keys[name]!r} and {key!r}")
    return keys
