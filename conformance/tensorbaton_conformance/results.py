"""The one result model: what a check or benchmark case ends in, from its process to the file that records it."""

import json
import textwrap
import traceback
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Annotated, Any, Literal

import msgspec

Level = Literal["upstream", "safety", "behaviour"]


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    BROKEN = 2
    UNDECIDED = 3


class BrokenRun(ValueError):
    """The run cannot go on: bad arguments, or an implementation that does not load or fit the contracts."""


class Status(StrEnum):
    """How a check ended: passed, failed, timeout, crashed, known, unsupported or not-run."""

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
    """After a pass, the part that was left out, if any."""
    evidence: str = ""
    value: Any = None
    """What a task that passed returned on each of its processes."""
    undecided: bool = False
    """It ran, and reached no verdict."""
    replay: str = ""
    """The token of the schedule that failed."""

    @staticmethod
    def of(error: BaseException, expected: str = "no error") -> "Outcome":
        if isinstance(error, Verdict):
            return error.outcome
        seen = "".join(traceback.format_exception_only(error)).strip()
        evidence = "".join(traceback.format_exception(error, limit=-40))  # a runaway recursion has 1,000
        return Outcome(Status.FAILED, expected, seen[:1000], evidence[-50_000:])

    def explained(self, rule: str = "", rerun: str = "") -> str:
        """The report of a failure."""
        fields = {"Rule": rule, "Expected": self.expected, "Seen": self.seen, "Rerun": rerun}
        lines = [
            f"{f'{key}:':<10}{textwrap.indent(text, ' ' * 10).lstrip()}"
            for key, text in fields.items()
            if text
        ]
        return "\n".join([*lines, "", self.evidence]).rstrip()


class Verdict(Exception):
    """Ends a check with an outcome. It crosses processes, and is never taken for an implementation's refusal."""

    def __init__(self, outcome: Outcome) -> None:
        lines = (f"expected: {outcome.expected}", f"seen: {outcome.seen}", outcome.evidence)
        super().__init__("\n".join(lines).strip())
        self.outcome = outcome

    def __reduce__(self) -> tuple[type["Verdict"], tuple[Outcome]]:
        return Verdict, (self.outcome,)


class Violation(Verdict):
    """Raised by a check when the implementation has broken its rule.

    Args:
        expected: What should have happened, in words that follow "Expected:".
        seen: What happened.
        evidence: Any longer text that shows it.
    """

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
    """This machine cannot run the check or, with `undecided`, the check reached no verdict."""

    def __init__(self, reason: str, undecided: bool = False) -> None:
        super().__init__(Outcome(Status.NOT_RUN, seen=reason, undecided=undecided))


class NotOffered(Verdict):
    """The check has found that the implementation lacks what it is about."""

    def __init__(self, reason: str) -> None:
        super().__init__(Outcome(Status.UNSUPPORTED, seen=reason))


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """The result of one check, with the fields of an entry in a check file."""

    id: str
    contract: str = ""
    level: str = ""
    status: Status
    rule: str = ""
    upstream: str | None = None
    needs: list[str] = []
    transport: str | None = None
    detail: str = ""
    seen: str = ""
    undecided: bool = False
    steered: list[str] = []
    """The files in which a check that passed switched threads or processes."""
    unsteered: bool = False
    """Its programs ran on real threads instead."""
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e300)] = 0.0


class CheckFile(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    implementation: str
    source: str = ""
    version: str | int | float | None = None
    files: list[str] = []
    suite_version: str | None = None
    seed: int | None = None
    full: bool = False
    device: str | None = None
    transport: str | None = None
    datetime: str | None = None
    commit: str | None = None
    error: str | None = None
    notices: list[str] = []
    complaints: list[str] = []
    """The notices that failed the run."""
    complete: bool = False
    """Whether every check of the suite is among `checks`."""
    checks: list[Result]

    def as_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self), indent=1) + "\n"


def tally(results: list[Result]) -> str:
    counts = Counter(result.status for result in results)
    return ", ".join(f"{counts[status]} {status}" for status in Status if counts[status]) or "no checks"
