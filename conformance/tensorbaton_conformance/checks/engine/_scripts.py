"""Scripts in which every operation is held, so that the check decides which finishes next.

An operation that starts too early is then caught every time, not only when it loses a race.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...models.engine import Access
from ...workers.stacks import thread_stacks
from .. import Call, Hang, Trial, Violation, settle
from ._rig import Rig


@dataclass(frozen=True)
class Wait:
    """Another thread calls `wait` on this letter, or with none `wait_all`."""

    letter: str = ""

    def __repr__(self) -> str:
        return f"wait({self.letter})" if self.letter else "wait_all()"


@dataclass(frozen=True)
class Finish:
    """Let the running operation at this index, in push order, finish."""

    index: int

    def __repr__(self) -> str:
        return f"finish the {'oldest' if self.index == 0 else 'newest'}"


OLDEST, NEWEST = Finish(0), Finish(-1)
Step: TypeAlias = Access | Wait | Finish


class _Play:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._waits: list[Call[None]] = []
        self._changed = threading.Condition()  # guards everything below
        self._unfinished: dict[int, Access] = {}
        self._pushes = 0
        self._held: set[int] = set()
        self._log: list[str] = []
        self.fault: Violation | None = None

    def run(self, steps: Sequence[Step]) -> None:
        for step in [*steps, Wait()]:
            if isinstance(step, Access):
                self._push(step)
            elif isinstance(step, Wait):
                self._wait(step)
            else:
                self._finish(step)
        patience = self._rig.trial.patience
        while self._unfinished and not self.fault:
            expected = f"the rest to run, after: {'; '.join(self._log)}"
            with self._rig.trial.expecting(expected), self._changed:
                if not self._changed.wait_for(lambda: self._held or self.fault, patience):
                    raise Hang(expected, f"none had started after {patience:g} s", thread_stacks())
            self._finish(NEWEST)
        if not self.fault:
            for call in self._waits:
                call.result(f"{call.name} to return, after: {'; '.join(self._log)}")

    def _push(self, access: Access) -> None:
        with self._changed:
            number = self._pushes = self._pushes + 1
            self._unfinished[number] = access
            self._log.append(f"push(op{number}, {access})")
        call = self._rig.trial.start("push", self._rig.submit, lambda: self._operate(number, access), access)
        call.result(f"the last push to return at once, in: {'; '.join(self._log)}")

    def _operate(self, number: int, access: Access) -> None:
        with self._changed:
            self._log.append(f"op{number} starts")
            if number in self._held or number not in self._unfinished:
                self._accuse(f"op{number} to run once", "it started again")
            for earlier, other in self._unfinished.items():
                if earlier < number and other.conflicts_with(access):
                    self._accuse(
                        f"op{number} ({access}) to wait for op{earlier} ({other})",
                        f"it started before op{earlier} finished",
                    )
            self._held.add(number)
            self._changed.notify_all()
            self._changed.wait_for(lambda: number not in self._held or self.fault)

    def _wait(self, step: Wait) -> None:
        def wait() -> None:
            if step.letter:
                self._rig.engine.wait(self._rig.variables[step.letter])
            else:
                self._rig.engine.wait_all()
            with self._changed:
                self._log.append(f"{step} returns")
                for number in sorted(covered & self._unfinished.keys()):
                    self._accuse(f"{step} to wait for op{number}", f"it returned before op{number} finished")

        with self._changed:
            covered = {number for number, access in self._unfinished.items() if step.letter in access.writes}
            self._log.append(f"{step} is called")
        self._waits.append(self._rig.trial.start(repr(step), wait))
        settle()

    def _finish(self, step: Finish) -> None:
        settle()
        with self._changed:
            if self._held and not self.fault:
                number = sorted(self._held)[step.index]
                self._held.remove(number)
                del self._unfinished[number]
                self._log.append(f"op{number} finishes")
                self._changed.notify_all()
        settle()

    def _accuse(self, expected: str, seen: str) -> None:
        self.fault = self.fault or Violation(expected, seen, "\n".join(self._log))
        self._changed.notify_all()


def expect_in_order(trial: Trial, *scripts: Sequence[Step]) -> None:
    """Take each script's steps, call `wait_all`, and then keep finishing the newest running operation."""
    for steps in scripts:
        play = _Play(Rig(trial))
        play.run(steps)
        if play.fault:
            raise play.fault
