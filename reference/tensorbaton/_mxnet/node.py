"""The nodes of a graph, and the order in which they run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

VARIABLE = "null"

Entry: TypeAlias = tuple[int, int]  # a node's position in the graph, and which of its outputs


class Node(NamedTuple):
    """An operator or, with `op` "null", a variable. Attribute values are text, as in a symbol file."""

    op: str
    name: str
    attrs: Mapping[str, str]
    inputs: tuple[Entry, ...]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"


def reachable(nodes: Sequence[Node], heads: Sequence[Entry]) -> tuple[list[Node], list[Entry]]:
    """What `heads` depend on, renumbered in MXNet's order: depth first, producers before consumers."""
    positions: dict[int, int] = {}
    entered = set()
    pending = [(index, False) for index, _ in reversed(heads)]  # a stack: graphs can be deeper than Python's
    while pending:
        index, inputs_done = pending.pop()
        if inputs_done:
            positions[index] = len(positions)
        elif index not in entered:
            entered.add(index)
            pending.append((index, True))
            pending.extend((source, False) for source, _ in reversed(nodes[index].inputs))
        elif index not in positions:
            raise ValueError(f"the graph has a cycle: {nodes[index]} depends on its own output")

    def renumbered(entries: Iterable[Entry]) -> list[Entry]:
        return [(positions[index], output) for index, output in entries]

    kept = [nodes[index]._replace(inputs=tuple(renumbered(nodes[index].inputs))) for index in positions]
    return kept, renumbered(heads)
