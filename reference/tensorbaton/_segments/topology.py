"""Who sends to whom."""

import operator
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

Topology: TypeAlias = str | Iterable[int] | Iterable[Iterable[int]] | Mapping[int, Iterable[int]]


def _halton_offsets(size: int) -> list[int]:
    degree = size.bit_length() - 1
    first = (1 << degree) // 2
    return [size * int(f"{first + j:b}"[::-1], 2) >> degree for j in range(degree)]


def _random(rank: int, size: int) -> list[int]:
    # Only `random()` is promised to give the same numbers in every version of Python.
    draw = random.Random(size).random
    cycle = sorted(range(size), key=lambda _: draw())  # one cycle through all ranks connects them
    extra = [[other for other in range(size) if draw() < 0.4] for _ in range(size)]
    return sorted([cycle[cycle.index(rank) - 1], *extra[rank]])


_SEND_LISTS: dict[str, Callable[[int, int], Iterable[int]]] = {
    "all": lambda rank, size: range(rank + 1, rank + size),
    "self": lambda rank, size: (),
    "ring": lambda rank, size: [rank + 1],
    "chord": lambda rank, size: [rank + (size >> j) for j in range(1, size.bit_length())],
    "halton": lambda rank, size: [rank + offset for offset in _halton_offsets(size)],
    "random": _random,
    "parameter_server": lambda rank, size: [0] if rank else range(1, size),
}


def _cleaned(receivers: Iterable[Any], rank: int, size: int) -> list[int]:
    ranks = dict.fromkeys(operator.index(receiver) % size for receiver in receivers)
    return [receiver for receiver in ranks if receiver != rank]


def resolve(topology: Topology, rank: int, size: int) -> tuple[str, list[int], list[list[int]] | None]:
    """The topology's name, this rank's send list, and every rank's if the caller gave them all."""
    if isinstance(topology, str):
        if topology not in _SEND_LISTS:
            raise ValueError(f"topology must be one of {list(_SEND_LISTS)} or send lists, not {topology!r}")
        return topology, _cleaned(_SEND_LISTS[topology](rank, size), rank, size), None
    try:
        rows: list[Any]
        if isinstance(topology, Mapping):
            if strangers := [sender for sender in topology if sender not in range(size)]:
                raise ValueError(f"topology has a send list for {strangers[0]!r}, not one of {size} ranks")
            rows = [topology.get(sender, ()) for sender in range(size)]
        else:
            rows = list(topology)
        if not any(isinstance(row, Iterable) for row in rows):
            return "custom", _cleaned(rows, rank, size), None
        graph = [_cleaned(row, sender, size) for sender, row in enumerate(rows)]
    except TypeError:
        raise TypeError(f"topology must be a name, or send lists of ranks, not {topology!r}") from None
    if len(graph) != size:
        raise ValueError(f"topology has {len(graph)} send lists, but the group has {size} ranks")
    return "custom", graph[rank], graph
