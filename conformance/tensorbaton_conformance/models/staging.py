"""A staging map as a pure function from a state and a call to what may happen.

A component is a word whose length is its size in bytes, and a call's values are words joined by spaces.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from ..histories import PENDING, History, Operation, Raised

Parts: TypeAlias = tuple[str | None, ...]
Entries: TypeAlias = tuple[tuple[int, Parts], ...]
Indices: TypeAlias = tuple[int, ...] | None

REFUSED = Raised("ValueError")
TIMED_OUT = Raised("TimeoutError")


class State(NamedTuple):
    complete: Entries = ()  # oldest first
    incomplete: Entries = ()
    in_hand: Operation | None = None  # a put past the bounds: the very next step must be its get

    def nbytes(self) -> int:
        return sum(_nbytes(parts) for _, parts in self.complete + self.incomplete)


Outcomes: TypeAlias = list[tuple[Any, State]]


@dataclass(frozen=True)
class StagingModel:
    components: int = 1
    capacity: int = 0
    memory_limit: int = 0
    order: Literal["any", "oldest", "smallest"] = "any"

    def outcomes(self, state: State, name: str, args: tuple[Any, ...]) -> Outcomes:
        """Each result that the call may have, with the state after it. None at all means that it waits."""
        match name:
            case "put":
                return self._put(state, *args)
            case "get":
                return self._get(state, *args)
            case "peek":
                return [(got if got == REFUSED else got[1], state) for got, _ in self._get(state, *args)]
            case "size":
                return [(len(state.complete), state)]
            case "incomplete_size":
                return [(len(state.incomplete), state)]
            case "clear":
                return [(None, State())]
        raise ValueError(f"a staging map has no operation {name!r}")

    def initial(self) -> State:
        return State()

    def step(self, state: State, operation: Operation) -> list[State]:
        """`outcomes` for concurrent calls, which adds hand-overs, and timeouts at any moment."""
        name, args, result = operation.name, operation.args, operation.result
        if put := state.in_hand:
            collects = name == "get" and args == put.args[:1] and result in (PENDING, put.args)
            return [state._replace(in_hand=None)] if collects and not put.precedes(operation) else []
        if result == TIMED_OUT:
            return [state]
        outcomes = self.outcomes(state, name, args)
        if not outcomes and name == "put" and len(args) == 2:
            outcomes = [(None, state._replace(in_hand=operation))]
        return [after for allowed, after in outcomes if result in (PENDING, allowed)]

    def _put(self, state: State, key: int, words: str, indices: Indices = None) -> Outcomes:
        new = dict(zip(indices or range(self.components), words.split(), strict=True))
        old = dict(state.incomplete).get(key, (None,) * self.components)
        parts = tuple(new.get(position, part) for position, part in enumerate(old))
        if key in dict(state.complete) or any(old[position] for position in new):
            return [(REFUSED, state)]
        if _nbytes(parts) > self.memory_limit > 0:
            return [(REFUSED, state)]
        others = _without(state.incomplete, key)
        if all(parts):
            after = State((*state.complete, (key, parts)), others)
        else:
            after = State(state.complete, (*others, (key, parts)))
        is_over = len(after.complete) > self.capacity > 0 or after.nbytes() > self.memory_limit > 0
        return [] if is_over else [(None, after)]

    def _get(self, state: State, key: int | None = None, indices: Indices = None) -> Outcomes:
        entries = dict(state.complete)
        if key is not None:
            keys = [key] if key in entries else []
        else:
            keys = {"any": [*entries], "oldest": [*entries][:1], "smallest": sorted(entries)[:1]}[self.order]
        return [self._take(state, one, indices or tuple(range(self.components))) for one in keys]

    def _take(self, state: State, key: int, positions: tuple[int, ...]) -> tuple[Any, State]:
        entries = dict(state.complete)
        words = [word for position in positions if (word := entries[key][position])]
        if len(words) < len(positions):
            return REFUSED, state
        entries[key] = tuple(None if at in positions else part for at, part in enumerate(entries[key]))
        complete = tuple(entry for entry in entries.items() if any(entry[1]))
        return (key, " ".join(words)), state._replace(complete=complete)


def removable(history: History) -> Iterator[list[Operation]]:
    """Groups of operations without which a legal history is still legal."""
    counts = [one for one in history if one.name in ("size", "incomplete_size")]
    for one in history:
        if one in counts or one.name == "peek" or one.result in (REFUSED, TIMED_OUT):
            yield [one]
    for key in {key for one in history if (key := _key(one)) is not None}:
        group = [one for one in history if _key(one) == key]
        if not any(_may_count(count, group) for count in counts):
            yield group


def _may_count(count: Operation, group: list[Operation]) -> bool:
    """Whether an entry that these operations make could have been in the map during the count."""
    done = [one for one in group if not isinstance(one.result, Raised)]
    puts, gets = ([one for one in done if one.name == name] for name in ("put", "get"))
    is_drained = sum(_words(one.args[1]) for one in puts) == sum(
        _words(one.result[1]) for one in gets if one.end is not None
    )
    is_over = is_drained and all(one.precedes(count) for one in done)
    return not is_over and not all(count.precedes(one) for one in puts)


def _key(operation: Operation) -> int | None:
    named = operation.result if isinstance(operation.result, tuple) else operation.args
    return named[0] if named else None


def _words(text: str) -> int:
    return len(text.split())


def _nbytes(parts: Parts) -> int:
    return sum(len(part) for part in parts if part)


def _without(entries: Entries, key: int) -> Entries:
    return tuple(entry for entry in entries if entry[0] != key)
