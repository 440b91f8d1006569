"""The one result model: what a check ends in, from the child that ran it to the file that records it."""

import traceback
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

Level = Literal["upstream", "safety", "behaviour"]


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    TIMEOUT = "timeout"
    CRASHED = "crashed"
    KNOWN = "known"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not-run"

    @property
    def is_failure(self) -> bool:
        return self in (Status.FAILED, Status.TIMEOUT, Status.CRASHED)

    @property
    def ran(self) -> bool:
        return self not in (Status.UNSUPPORTED, Status.NOT_RUN)


@dataclass(frozen=True)
class Outcome:
    """How one execution ended. `evidence` is preformatted: a traceback, thread stacks, a history."""

    status: Status
    expected: str = ""
    seen: str = ""
    evidence: str = ""
    value: Any = None
    """What a job that passed returned."""

    @staticmethod
    def of(error: BaseException, expected: str = "no error") -> "Outcome":
        if isinstance(error, Verdict):
            return error.outcome
        seen = "".join(traceback.format_exception_only(error)).strip()
        return Outcome(Status.FAILED, expected, seen[:1000], "".join(traceback.format_exception(error)))


class Verdict(Exception):
    """Ends a check with an outcome. It crosses processes, and is never taken for an implementation's refusal."""

    def __init__(self, outcome: Outcome) -> None:
        lines = (f"expected: {outcome.expected}", f"seen: {outcome.seen}", outcome.evidence)
        super().__init__("\n".join(lines).strip())
        self.outcome = outcome

    def __reduce__(self) -> tuple[type["Verdict"], tuple[Outcome]]:
        return Verdict, (self.outcome,)


class Violation(Verdict):
    """The implementation broke the rule."""

    def __init__(self, expected: str, seen: str, evidence: str = "") -> None:
        super().__init__(Outcome(Status.FAILED, expected, seen, evidence))


class Hang(Verdict):
    """Something that had to happen did not."""

    def __init__(self, expected: str, seen: str, evidence: str = "") -> None:
        super().__init__(Outcome(Status.TIMEOUT, expected, seen, evidence))


class Crash(Verdict):
    """A process died."""

    def __init__(self, expected: str, seen: str, evidence: str = "") -> None:
        super().__init__(Outcome(Status.CRASHED, expected, seen, evidence))


class NotRun(Verdict):
    """This machine cannot run the check, or the check reached no verdict."""

    def __init__(self, reason: str) -> None:
        super().__init__(Outcome(Status.NOT_RUN, seen=reason))


@dataclass(frozen=True)
class Result:
    """One entry of a check file's `checks`."""

    id: str
    contract: str
    level: Level
    status: Status
    rule: str
    upstream: str | None
    needs: list[str]
    transport: str | None
    detail: str
    seconds: float
