"""A staging map as a pure function from a state and a call to what may happen.

A component is a word whose length is its size, and a call's values are words joined by spaces.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from ..histories import PENDING, STILL_WAITING, Operation, Raised

Parts: TypeAlias = tuple[str | None, ...]
Entries: TypeAlias = tuple[tuple[int, Parts], ...]

REFUSED = Raised("ValueError")
TIMED_OUT = Raised("TimeoutError")
CANCELLED = Raised("CancelledError")
CLOSED = Raised("any error")


class Call(NamedTuple):
    name: str
    key: int | None = None
    words: str = ""  # of a close, the name of its error
    indices: tuple[int, ...] | None = None
    timeout: Literal["", "0", "short", "long"] = ""
    form: Literal["", "read-only", "strided", "of the wrong dtype"] = ""  # of a put's arrays
    cancel: tuple[int, int] | None = None
    """At which await a task's call is cancelled, and how many turns of the loop later; -1 is once it is woken."""

    @property
    def ends_by_itself(self) -> bool:
        return self.timeout in ("0", "short")

    def __repr__(self) -> str:
        words = [repr(value) for value in self[1:4] if value not in (None, "")]
        words += [self.form, self.timeout and f"timeout={self.timeout}"]
        if self.cancel:
            words.append(
                f"cancelled {'once woken from' if self.cancel[1] < 0 else 'at'} await {self.cancel[0]}"
            )
        return ", ".join(filter(None, words))


class State(NamedTuple):
    complete: Entries = ()  # oldest first
    incomplete: Entries = ()
    closed: Raised | None = None  # what a get then raises
    in_hand: Operation | None = None  # a put past the bounds: the very next step must be its get

    def size(self) -> int:
        return sum(_size(parts) for _, parts in self.complete + self.incomplete)


Outcomes: TypeAlias = list[tuple[Any, State]]


@dataclass(frozen=True)
class StagingModel:
    """Unless `strict`, it minds neither the class of an exception nor a put that passes the bounds."""

    components: int = 1
    capacity: int = 0
    memory_limit: int = 0
    order: Literal["any", "oldest", "smallest"] = "any"
    strict: bool = True
    hands_over: bool = False  # it must, and not only may

    @functools.lru_cache(maxsize=4096)  # noqa: B019  Each schedule of a program asks much the same.
    def outcomes(self, state: State, call: Call) -> Outcomes:
        """Each result that the call may have, with the state after it. None at all means that it waits."""
        match call.name:
            case "put":
                return self._put(state, call)
            case "get":
                return self._get(state, call)
            case "peek":
                return [
                    (got if isinstance(got, Raised) else got[1], state) for got, _ in self._get(state, call)
                ]
            case "size":
                return [(len(state.complete), state)]
            case "incomplete_size":
                return [(len(state.incomplete), state)]
            case "clear":
                return [(None, State(closed=state.closed))]
            case "close":
                # An error that comes after a plain close may be passed on or not, so any will do.
                return [(None, state._replace(closed=state.closed or Raised(call.words or CLOSED.kind)))]
        raise ValueError(f"a staging map has no operation {call.name!r}")

    def initial(self) -> State:
        return State()

    def step(self, state: State, operation: Operation) -> list[State]:
        """`outcomes` for concurrent calls, which adds hand-overs, and timeouts at any moment."""
        if operation.name == STILL_WAITING:
            return [state] if not state.in_hand and self._may_all_wait(state, operation.args) else []
        call, result = operation.args[0], operation.result
        if put := state.in_hand:
            collects = _pair(put.args[0], call) and result in (PENDING, put.args[0][1:3])
            return [state._replace(in_hand=None)] if collects and not put.precedes(operation) else []
        if (call.ends_by_itself and self._fits(result, TIMED_OUT)) or (call.cancel and result == CANCELLED):
            return [state]
        outcomes = self.outcomes(state, call)
        if not outcomes and call.name == "put":
            unbounded = replace(self, capacity=0, memory_limit=0)
            outcomes = (
                [(None, state._replace(in_hand=operation))]
                if self.strict
                else unbounded.outcomes(state, call)
            )
        return [after for allowed, after in outcomes if result is PENDING or self._fits(result, allowed)]

    def _fits(self, result: Any, allowed: Any) -> bool:
        if isinstance(allowed, Raised) and (allowed == CLOSED or not self.strict):
            return isinstance(result, Raised)
        return bool(result == allowed)

    def _may_all_wait(self, state: State, calls: Sequence[Call]) -> bool:
        puts = [call for call in calls if call.name == "put"]
        if any(self.outcomes(state, call) for call in calls if call.name != "put") or (
            calls and state.closed
        ):
            return False
        if self.hands_over and any(_pair(put, call) for put in puts for call in calls):
            return False
        wanted = {call.key for call in calls if call.name != "put"}
        if self.hands_over and any(put.key in wanted and self.outcomes(state, put) for put in puts):
            return False  # the room that the others wait for may depend on it
        # A put may queue behind another that lacks room, and may see a clash only once it has room itself.
        alike = [*puts, *(put._replace(key=None) for put in puts)]
        return not puts or not all(self.outcomes(state, put) for put in alike)

    def _put(self, state: State, call: Call) -> Outcomes:
        if state.closed:
            return [(CLOSED, state)]
        key: Any = call.key
        new = dict(zip(call.indices or range(self.components), call.words.split(), strict=True))
        old = dict(state.incomplete).get(key, (None,) * self.components)
        parts = tuple(new.get(position, part) for position, part in enumerate(old))
        if key in dict(state.complete) or any(old[position] for position in new):
            return [(REFUSED, state)]
        if _size(parts) > self.memory_limit > 0 or call.form == "of the wrong dtype":
            return [(REFUSED, state)]
        others = tuple(entry for entry in state.incomplete if entry[0] != key)
        if all(parts):
            complete = (*state.complete, (key, parts))
            after = State(complete if self.order == "oldest" else _sorted(complete), others)
        else:
            after = State(state.complete, _sorted((*others, (key, parts))))
        is_over = all(parts) and len(after.complete) > self.capacity > 0
        return [] if is_over or after.size() > self.memory_limit > 0 else [(None, after)]

    def _get(self, state: State, call: Call) -> Outcomes:
        keys = [key for key, _ in state.complete if call.key in (None, key)]
        if not keys and state.closed:
            return [(state.closed, state)]
        positions = call.indices or tuple(range(self.components))
        return [self._take(state, key, positions) for key in (keys if self.order == "any" else keys[:1])]

    def _take(self, state: State, key: int, positions: tuple[int, ...]) -> tuple[Any, State]:
        entries = dict(state.complete)
        words = [word for position in positions if (word := entries[key][position])]
        if len(words) < len(positions):
            return REFUSED, state
        entries[key] = tuple(None if at in positions else part for at, part in enumerate(entries[key]))
        complete = tuple(entry for entry in entries.items() if any(entry[1]))
        return (key, " ".join(words)), state._replace(complete=complete)


def _pair(put: Call, get: Call) -> bool:
    """Whether the one can hand over to the other."""
    return get.name == "get" and get.key == put.key and put.indices is None and get.indices is None


def _sorted(entries: Entries) -> Entries:
    return tuple(sorted(entries, key=lambda entry: entry[0] or 0))


def _size(parts: Parts) -> int:
    return sum(len(part) for part in parts if part)
