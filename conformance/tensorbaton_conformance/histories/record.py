"""Histories as data: who called what, with what result, between which two ticks of one logical clock."""

import enum
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias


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
    """Ticks are taken outside the call, so a recorded interval always contains the real one."""

    def __init__(self, lock: AbstractContextManager[object] | None = None) -> None:
        self._lock = lock or threading.Lock()  # guards the clock and the list
        self._clock = 0
        self._operations: list[Operation] = []

    def begin(self, name: str, *args: Any) -> int:
        """Note that the current thread starts an operation; returns the ticket that `end` takes."""
        thread = threading.current_thread().name
        with self._lock:
            self._clock += 1
            self._operations.append(Operation(thread, name, args, self._clock))
            return len(self._operations) - 1

    def end(self, ticket: int, result: Any = None) -> None:
        with self._lock:
            self._clock += 1
            self._operations[ticket] = replace(self._operations[ticket], end=self._clock, result=result)

    def call(self, name: str, function: Callable[..., Any], *args: Any) -> Any:
        """Record `function(*args)` and return its result, which is a `Raised` if it raised."""
        ticket = self.begin(name, *args)
        try:
            result = function(*args)
        except Exception as error:
            result = Raised(type(error).__name__, str(error))
        self.end(ticket, result)
        return result

    def history(self) -> History:
        """Everything so far; may be taken while threads are still at work, or stuck."""
        with self._lock:
            return tuple(self._operations)
