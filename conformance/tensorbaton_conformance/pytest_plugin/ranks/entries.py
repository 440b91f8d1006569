"""What a rank says it has collected, and how that can differ between ranks."""

import collections
import dataclasses
import enum
import hashlib
import numbers
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from ...mpi_rules.findings import named
from .marker import SIZE_PARAMETER, TRANSPORT_PARAMETER, Plan, ranks_marker, runs_in_reporter

_DEEPEST = 8
_ADVICE = (
    "Ranks must agree on a test's parameters: sort sets, seed random values, and compute inside the test what "
    "depends on the rank. If they are meant to differ, give --tb-differing-parameters."
)


class Name(NamedTuple):
    """Unlike a node id, it depends neither on pytest's arguments nor on where a host keeps the project."""

    function: tuple[str, ...]
    case: str
    """The last part of the node id."""


def name_of(item: pytest.Item) -> Name:
    outside = pytest.File | pytest.Directory | pytest.Session
    classes = (node.name for node in item.listchain()[:-1] if not isinstance(node, outside))
    root = item.config.rootpath
    file = item.path.relative_to(root) if item.path.is_relative_to(root) else item.path.name
    return Name((str(file), *classes, getattr(item, "originalname", item.name)), item.name)


class Entry(NamedTuple):
    name: Name
    nodeid: str
    location: tuple[str, int | None, str]
    path: Path
    plan: Plan | None
    """`None` for a test that runs in the reporter."""
    needs_ranks: bool
    parameters: dict[str, bytes]
    """A digest of each."""


def entries_of(items: Iterable[pytest.Item]) -> list[Entry]:
    digests = _Digests()
    entries = []
    for item in items:
        plan = None if runs_in_reporter(item) else Plan.of(item)
        given = item.callspec.params if plan and hasattr(item, "callspec") else {}
        own = {name: digests.of(given[name]) for name in given.keys() - {SIZE_PARAMETER, TRANSPORT_PARAMETER}}
        about = item.nodeid, item.location, item.path, plan, bool(ranks_marker(item))
        entries.append(Entry(name_of(item), *about, own))
    return entries


class _Digests:
    """Plain data count by value. Other objects count only by their class, since they may hold a rank's own state."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}

    def of(self, value: Any, depth: int = 0) -> bytes:
        if id(value) not in self._known:
            digest = hashlib.sha1(type(value).__qualname__.encode(), usedforsecurity=False)
            for part in self._parts(value, depth + 1) if depth < _DEEPEST else ():
                digest.update(part)
            self._known[id(value)] = value, digest.digest()
        return self._known[id(value)][1]

    def _parts(self, value: Any, depth: int) -> Iterable[bytes]:
        numpy: Any = sys.modules.get("numpy")
        if isinstance(value, int):  # which may be too long for repr
            return [hex(value).encode()]
        if isinstance(value, str | bytes | numbers.Number | enum.Enum | range | slice | type):
            return [ascii(value).encode()]
        if numpy and isinstance(value, numpy.ndarray | numpy.generic):
            plain = value.dtype.kind in "biuSU" or value.dtype.char in "efdFD"  # others may have padding
            return [repr((value.shape, value.dtype)).encode(), value.tobytes() if plain else b""]
        if isinstance(value, list | tuple):
            return [self.of(one, depth) for one in value]
        if isinstance(value, set | frozenset | dict):
            return sorted(
                self.of(one, depth) for one in (value.items() if isinstance(value, dict) else value)
            )
        if dataclasses.is_dataclass(value):
            return [self.of(getattr(value, one.name, None), depth) for one in dataclasses.fields(value)]
        return [str(getattr(value, "__qualname__", "")).encode()] if type(value) is type(name_of) else []


class Collections:
    """The entries of all the ranks."""

    def __init__(self, by_rank: list[list[Entry]]) -> None:
        self._by_rank = [{entry.name: entry for entry in entries} for entries in by_rank]
        self._cases: list[Mapping[tuple[str, ...], list[Entry]]] = []
        for entries in by_rank:
            self._cases.append(cases := collections.defaultdict(list))
            for entry in entries:
                cases[entry.name.function].append(entry)

    def cases(self, name: Name, rank: int = 0) -> list[Entry]:
        return self._cases[rank].get(name.function, [])

    def unknown_to_rank_zero(self) -> list[Entry]:
        """Tests that would never be asked for."""
        extra: dict[Name, Entry] = {}
        for cases in self._cases[1:]:
            for entries in cases.values():
                beyond = entries[len(self.cases(entries[0].name)) :]
                extra.update((one.name, one) for one in beyond if one.name not in self._by_rank[0])
        return list(extra.values())

    def names(self, name: Name, by_order: bool) -> list[Name | None]:
        """What each rank calls the test."""
        found = [name if name in entries else None for entries in self._by_rank]
        if by_order and None in found:
            place = next(
                [one.name for one in self.cases(name, rank)].index(name)
                for rank, has in enumerate(found)
                if has
            )
            every = (self.cases(name, rank) for rank in range(len(found)))
            return [cases[place].name if place < len(cases) else None for cases in every]
        return found

    def has(self, name: Name) -> bool:
        return any(name in entries for entries in self._by_rank)

    def disagreement(self, name: Name, size: int) -> str:
        entries = [entries.get(name) for entries in self._by_rank[:size]]
        if absent := [rank for rank, entry in enumerate(entries) if entry is None]:
            others = ", ".join(entry.name.case for entry in self.cases(name, absent[0])[:5])
            instead = f", but {others}" if others else ""
            return f"The ranks' tests differ: {named(absent)} did not collect {name.case}{instead}. {_ADVICE}"
        first, *rest = (entry.parameters for entry in entries if entry)
        for parameter, digest in first.items():
            if unlike := [rank for rank, other in enumerate(rest, 1) if other.get(parameter) != digest]:
                return f"The parameter {parameter} of {name.case} differs between rank 0 and {named(unlike)}. {_ADVICE}"
        return ""
