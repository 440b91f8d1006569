"""The reporter's ear during one job: it feeds the judge, lends the terminal, and moves the deadlines."""

import math
import sys
from typing import Any

import pytest

from ...mpi_rules.judge import Judge
from ...workers.watch import Watch
from .. import private

GRACE_SECONDS = 3
_LONG_GRACE_SECONDS = 30  # where the other ranks are more likely slow than stuck
_AFTER_A_FINDING_SECONDS = 1  # for ranks that can finish by themselves, and so can be used again


class Attendant:
    def __init__(self, config: pytest.Config, size: int, taking_part: int) -> None:
        self.judge = Judge(size)
        self.expected_failure = ""
        self._config = config
        self._patience: float = config.option.tb_patience
        self._debugged: int | None = config.option.tb_debug_rank
        self._in_the_test = set(range(taking_part))
        self._endings: set[str] = set()

    def __call__(self, watch: Watch, rank: int, note: tuple[Any, ...]) -> Any:
        match note:
            case ("calls", batch):
                self.judge.hear(rank, batch)
                self._act_on_finding(watch)
            case ("excused", numbers):
                self.judge.excuse(rank, numbers)
            case ("suspects",):
                return self.judge.suspects(rank)
            case ("unreceived", place):
                self.judge.confirm(rank, place)
            case ("ending", words):
                self._endings.add(words)
                self.judge.explain_ending(rank, words)
            case ("xfail", reason):
                self.expected_failure = reason
            case ("hurry",):
                watch.limit_once("hurry", _LONG_GRACE_SECONDS * self._patience)
            case ("tearing down",):
                self._in_the_test.discard(rank)
                if not self._in_the_test and "has failed" in self._endings:
                    watch.limit("grace", _LONG_GRACE_SECONDS * self._patience)
            case ("timer", seconds):
                watch.limit(f"timer {rank}", seconds + GRACE_SECONDS if seconds else math.inf)
            case _:
                return self._lend_terminal(watch, rank, note)
        return None

    def _act_on_finding(self, watch: Watch) -> None:
        if not (finding := self.judge.finding):
            return
        if finding.stuck:
            watch.limit("deadlock", 0)
        elif not (finding.after_the_end and self._endings & {"has failed", "has skipped the test"}):
            watch.limit_once("finding", _AFTER_A_FINDING_SECONDS * self._patience)

    def _lend_terminal(self, watch: Watch, rank: int, note: tuple[Any, ...]) -> Any:
        with private.with_the_terminal(self._config):
            match note:
                case ("debug", why, details):
                    if self._debugged not in (None, rank) or hasattr(self._config, "workerinput"):
                        return False
                    self._debugged = rank
                    self._config.hook.pytest_enter_pdb(config=self._config, pdb=None)
                    print(f"\n{details}\n>>>>>>>> PDB {why} on rank {rank} >>>>>>>>", flush=True)
                    watch.restart_limits()
                    return True
                case ("print", text):
                    print(text, end="", flush=True)
                case ("read",):
                    line = sys.stdin.readline()
                    watch.restart_limits()
                    return line
        return None
