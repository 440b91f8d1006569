"""A network as MXNet describes it: a list of nodes, and the heads among their outputs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from .._scopes import scoped_name
from .atomic import FilePath
from .node import VARIABLE, Entry, Node, reachable
from .operators import OPERATORS
from .resolving import output_count, resolve, suggestion
from .symbol_file import read_symbol, write_symbol


class Graph:
    """Loaded from a symbol file, or built with `add_input` and `add`; the node added last is its output."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._heads: list[Entry] = []
        self._positions: dict[str, int] = {}  # of the last node with each name: names in files can repeat
        self._numbers: dict[str, Iterator[int]] = {}

    @classmethod
    def load(cls, path: FilePath) -> "Graph":
        """Read a symbol file. Its operators and attributes are judged when an op is built from it."""
        return cls._of(*read_symbol(path))

    @classmethod
    def _of(cls, nodes: Iterable[Node], heads: Iterable[Entry]) -> "Graph":
        graph = cls()
        for node in nodes:
            graph._append(node)
        graph._heads = list(heads)
        return graph

    def save(self, path: FilePath) -> None:
        """Write a symbol file in the dialect of MXNet 1.9, atomically."""
        if not self._heads:
            raise ValueError("an empty graph cannot be saved")
        write_symbol(path, *reachable(self._nodes, self._heads))

    @property
    def nodes(self) -> list[Node]:
        """Variables and operators, producers first."""
        return [node._replace(attrs=dict(node.attrs)) for node in self._nodes]

    @property
    def heads(self) -> list[Entry]:
        """For each output, its node's position in `nodes` and which output of that node it is."""
        return list(self._heads)

    @property
    def inputs(self) -> list[str]:
        """The names of data, weights and labels, in the order of MXNet's `list_inputs`."""
        nodes, _ = reachable(self._nodes, self._heads)
        return list(dict.fromkeys(node.name for node in nodes if node.op == VARIABLE))

    @property
    def outputs(self) -> list[str]:
        """The names of the heads, as MXNet gives them: "fc1_output", "split0_output1"."""
        return [self._name_of(entry) for entry in self._heads]

    def with_outputs(self, names: str | Sequence[str]) -> "Graph":
        """The part of this graph that computes `names`: nodes such as "fc1", or outputs such as "fc1_output"."""
        heads = [
            entry for name in ([names] if isinstance(names, str) else names) for entry in self._find(name)
        ]
        if not heads:
            raise ValueError("a graph needs at least one output")
        return self._of(*reachable(self._nodes, heads))

    def with_attributes(self, target: str, /, **attributes: object) -> "Graph":
        """A copy with `attributes` set on every node whose operator or name is `target`."""
        chosen = [node.op != VARIABLE and target in (node.op, node.name) for node in self._nodes]
        if not any(chosen):
            raise ValueError(f"no node has the operator or name {target!r}")
        changed = (
            node._replace(attrs={**node.attrs, **_as_text(attributes)}) if change else node
            for node, change in zip(self._nodes, chosen, strict=True)
        )
        return self._of(changed, self._heads)

    def add_input(self, name: str) -> str:
        """Add a variable, and return its name in the current name scope."""
        name = self._unused(scoped_name(name))
        self._append(Node(VARIABLE, name, {}, ()))
        return name

    def add(self, op: str, /, *inputs: str, name: str | None = None, **attributes: object) -> str:
        """Add an operator, and return its name in the current name scope.

        Weights and labels that `inputs` leaves out become variables: "conv0_weight", "conv0_bias".
        """
        if not isinstance(op, str):
            raise TypeError(f"an operator is named by a string, not {op!r}")
        entries = [entry for source in inputs for entry in self._find(source)]
        name = self._numbered(op) if name is None else self._unused(scoped_name(name))
        if op in OPERATORS and OPERATORS[op].variadic:
            attributes.setdefault("num_args", len(entries))
        node = Node(op, name, _as_text(attributes), tuple(entries))
        operator, attrs = resolve(node, count_inputs=False)
        missing = operator.inputs[len(entries) : operator.arity(attrs) or 0] if entries else ()
        variables = [Node(VARIABLE, self._unused(f"{name}_{role}"), {}, ()) for role in missing]
        entries += [(len(self._nodes) + number, 0) for number in range(len(variables))]
        node = node._replace(inputs=tuple(entries))
        resolve(node)
        for new in (*variables, node):
            self._append(new)
        self._heads = self._find(name)
        return name

    def __repr__(self) -> str:
        return f"<Graph of {len(self._nodes)} nodes with outputs {self.outputs}>"

    def _append(self, node: Node) -> None:
        self._positions[node.name] = len(self._nodes)
        self._nodes.append(node)

    def _unused(self, name: str) -> str:
        if name in self._positions:
            raise ValueError(f"the graph already has a node named {name!r}")
        return name

    def _numbered(self, op: str) -> str:
        stem = scoped_name(op.lower().lstrip("_"))
        names = (f"{stem}{number}" for number in self._numbers.setdefault(stem, itertools.count()))
        return next(name for name in names if name not in self._positions)

    def _name_of(self, entry: Entry) -> str:
        node = self._nodes[entry[0]]
        if node.op == VARIABLE:
            return node.name
        return f"{node.name}_output{'' if output_count(node) is None else entry[1]}"

    def _find(self, name: str) -> list[Entry]:
        if not isinstance(name, str):
            raise TypeError(f"a node is named by a string, not {name!r}")
        if (index := self._positions.get(name)) is not None:
            return [(index, output) for output in range(output_count(self._nodes[index]) or 1)]
        stem, _, digits = name.rpartition("_output")
        if stem in self._positions and (not digits or digits.isdecimal()):
            entry = (self._positions[stem], int(digits or 0))
            if self._name_of(entry) == name and entry[1] < (output_count(self._nodes[entry[0]]) or 1):
                return [entry]
        raise ValueError(f"the graph has no node or output named {name!r}{suggestion(name, self._positions)}")


def _as_text(attributes: dict[str, object]) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, tuple | list | np.ndarray):
            return f"({', '.join(map(str, value))})"
        return str(value)

    return {key: text(value) for key, value in attributes.items()}
