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
    """A network as MXNet describes it: variables, operators, and the outputs, which are also called heads.

    Read one from a symbol file with `Graph.load`, or start with an empty `Graph()` and build it with
    `add_input` and `add`. A graph holds no weights. A `CachedOp` joins it with them and runs it.
    """

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._heads: list[Entry] = []
        self._positions: dict[str, int] = {}  # of the last node with each name: names in files can repeat
        self._numbers: dict[str, Iterator[int]] = {}

    @classmethod
    def load(cls, path: FilePath) -> "Graph":
        """Read a symbol file. Its operators and attributes are judged only when an op is built from it.

        Args:
            path: A symbol file in the dialect of any MXNet from 0.7 to 1.9.

        Returns:
            The graph, without any node that its outputs do not depend on.

        Raises:
            OSError: The file cannot be read.
            FormatError: The file is cut off, damaged, of another kind or too large, or its nodes form a cycle.
        """
        return cls._of(*read_symbol(path))

    @classmethod
    def _of(cls, nodes: Iterable[Node], heads: Iterable[Entry]) -> "Graph":
        graph = cls()
        for node in nodes:
            graph._append(node)
        graph._heads = list(heads)
        return graph

    def save(self, path: FilePath) -> None:
        """Write a symbol file in the dialect of MXNet 1.9. A reader sees the old file or the whole new one.

        Args:
            path: The file to make or replace.

        Raises:
            ValueError: The graph has no output, or something other than a regular file is at `path`.
            OSError: The folder does not exist, or the file cannot be written.
        """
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
        """Take the part of this graph that computes some of its values. This graph stays as it is.

        Args:
            names: One name or several. A node's name, such as "fc1", stands for all of its outputs, and a name
                such as "split0_output1" for one. Where nodes share a name, it means the last of them.

        Returns:
            A new graph with those outputs, in that order.

        Raises:
            ValueError: No name is given, or the graph has no node or output of that name.
            TypeError: A name is not a string.
        """
        heads = [
            entry for name in ([names] if isinstance(names, str) else names) for entry in self._find(name)
        ]
        if not heads:
            raise ValueError("a graph needs at least one output")
        return self._of(*reachable(self._nodes, heads))

    def with_attributes(self, target: str, /, **attributes: object) -> "Graph":
        """Copy this graph with attributes set on some of its nodes. This graph stays as it is.

        Args:
            target: An operator, such as "Pooling", or a node's name. Every node that matches is changed.
            **attributes: The values to set. They are checked when an op is built from the graph.

        Returns:
            The changed copy.

        Raises:
            ValueError: No node has that operator or name.
        """
        chosen = [node.op != VARIABLE and target in (node.op, node.name) for node in self._nodes]
        if not any(chosen):
            raise ValueError(f"no node has the operator or name {target!r}")
        changed = (
            node._replace(attrs={**node.attrs, **_as_text(attributes)}) if change else node
            for node, change in zip(self._nodes, chosen, strict=True)
        )
        return self._of(changed, self._heads)

    def add_input(self, name: str) -> str:
        """Add a variable, which stands for data that a call passes or for a parameter.

        Args:
            name: Its name within the current name scope.

        Returns:
            Its full name, by which `add`, the parameters and calls refer to it.

        Raises:
            ValueError: The graph already has a node of that name.
        """
        name = self._unused(scoped_name(name))
        self._append(Node(VARIABLE, name, {}, ()))
        return name

    def add(self, op: str, /, *inputs: str, name: str | None = None, **attributes: object) -> str:
        """Add an operator, and make it the graph's output.

        Args:
            op: MXNet's name for the operator, such as "Convolution".
            *inputs: The names of the nodes or outputs that it reads. Weights and labels that are left off the
                end become new variables, such as "conv0_weight" and "conv0_bias".
            name: The node's name within the current name scope. The default is the operator and a number.
            **attributes: The operator's attributes, as Python values or as MXNet's text.

        Returns:
            The node's full name.

        Raises:
            ValueError: The operator, an attribute or an input is unknown or unsupported, the number of inputs
                is wrong, or the name is taken. The graph then stays as it was.
            TypeError: The operator or an input is not named by a string.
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
