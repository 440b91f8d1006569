"""Calls that run on threads of their own, so that a check can park them and release them in a chosen order."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from ..results import Hang, Outcome, Verdict, Violation
from ..workers.idle import sleep_mark
from ..workers.stacks import thread_stacks
from .expectations import shown
from .expecting import broken_by, expecting

_T = TypeVar("_T")

_LOOK_INTERVAL = 0.002


class Call(Generic[_T]):
    """A function running on a daemon thread, which is left behind if it never returns."""

    value: _T

    def __init__(self, function: Callable[[], _T], name: str, patience: float) -> None:
        self.name = name
        self.error: BaseException | None = None
        self._patience = patience
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(function,), name=name, daemon=True)
        self._thread.start()

    def _run(self, function: Callable[[], _T]) -> None:
        try:
            self.value = function()
        except BaseException as error:
            self.error = error
        self._finished.set()

    @property
    def finished(self) -> bool:
        return self._finished.is_set()

    def settle(self) -> bool:
        """Wait until the call has finished (true) or looks parked (false).

        A slow call can look parked, so this only steers the schedule: no verdict may rest on a false.
        """
        asleep, unchanged, last = 0, 0, None
        for _ in range(500):  # one that spins never looks parked
            if self._finished.wait(_LOOK_INTERVAL):
                break
            mark = sleep_mark(os.getpid(), self._thread.native_id or 0)
            asleep += mark is not None
            unchanged = unchanged + 1 if mark is not None and mark == last else 0
            last = mark
            if unchanged >= 2 or asleep >= 12:  # the second is one that polls
                break
        return self.finished

    def expect_waiting(self, expected: str) -> None:
        """The call must not have finished by the time it has settled."""
        if self.settle():
            ending = f"raised {shown(self.error)}" if self.error else f"returned {shown(self.value)}"
            raise Violation(expected, f"{self.name} did not wait: it {ending}")

    def wait(self, expected: str) -> BaseException | None:
        """The call must end. Returns what it raised, if anything."""
        if not self.finished:
            with expecting(expected):
                if not self._finished.wait(self._patience):
                    seen = f"{self.name} had not returned after {self._patience:g} s"
                    raise Hang(expected, seen, thread_stacks())
        if isinstance(self.error, Verdict):
            raise self.error
        return self.error

    def result(self, expected: str) -> _T:
        """The call must return. Gives its value."""
        if error := self.wait(expected):
            raise Verdict(Outcome.of(error, broken_by(error, expected))) from error
        return self.value


def run_together(functions: Sequence[Callable[[], _T]], expected: str) -> list[_T]:
    """Start all at once and return their values. The first to raise ends the wait, as the rest may need it."""
    start = threading.Barrier(len(functions))
    endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    values: dict[int, _T] = {}

    def run(index: int) -> None:
        try:
            start.wait()
            values[index] = functions[index]()
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    for index in range(len(functions)):
        threading.Thread(target=run, args=(index,), name=f"caller-{index}", daemon=True).start()
    for _ in functions:
        if error := endings.get():  # bounded by the check's deadline
            raise Verdict(Outcome.of(error, broken_by(error, expected))) from error
    return [values[index] for index in range(len(functions))]
