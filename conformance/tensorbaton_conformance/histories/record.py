"""Histories as data: who called what, with what result, between which two ticks of one logical clock."""

import enum
import itertools
import threading
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ..scheduling import has_failed


class _Pending(enum.Enum):
    PENDING = "(has not returned)"

    def __repr__(self) -> str:
        return self.value


PENDING = _Pending.PENDING


@dataclass(frozen=True)
class Raised:
    """The result of a call that ended in an exception. Only the class's name takes part in comparisons."""

    kind: str
    message: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return f"raised {self.kind}"


@dataclass(frozen=True)
class Operation:
    thread: str
    name: str
    args: tuple[Any, ...]
    start: int
    end: int | None = None  # None until it returns
    result: Any = PENDING

    def precedes(self, other: "Operation") -> bool:
        return self.end is not None and self.end < other.start


History: TypeAlias = tuple[Operation, ...]  # in order of `start`


class Recorder:
    """Ticks are taken outside the call, so a recorded interval always contains the real one.

    It has no lock, which would order the threads that it records, and give the scheduler places to switch at.
    """

    def __init__(self) -> None:
        self._clock = itertools.count(1)
        self._operations: dict[int, Operation] = {}  # by `start`

    def begin(self, name: str, *args: Any, thread: str = "") -> int:
        """Note that the current thread starts an operation; returns the ticket that `end` takes."""
        ticket = next(self._clock)
        if not has_failed():
            self._operations[ticket] = Operation(
                thread or threading.current_thread().name, name, args, ticket
            )
        return ticket

    def end(self, ticket: int, result: Any = None) -> None:
        if has_failed():
            return
        begun = self._operations[ticket]
        self._operations[ticket] = Operation(
            begun.thread, begun.name, begun.args, ticket, next(self._clock), result
        )

    def history(self) -> History:
        """Everything so far; may be taken while threads are still at work, or stuck."""
        return tuple(operation for _, operation in sorted(self._operations.copy().items()))
