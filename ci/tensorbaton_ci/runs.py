"""One model of stored runs: our check files, and JUnit and pytest-benchmark files from any project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tensorbaton import FormatError
from tensorbaton_ci.verdicts import Comparison
from tensorbaton_conformance.results import Result, Status

Parameter = str | int | float | bool

BEST_FIRST = [
    Status.UNSUPPORTED,
    Status.NOT_RUN,
    Status.PASSED,
    Status.KNOWN,
    Status.FAILED,
    Status.TIMEOUT,
    Status.CRASHED,
]


class UnfitRun(ValueError):
    """A well-formed run from which nothing can be concluded."""


class ForeignFile(FormatError):
    """XML of another kind, such as a coverage report. In a folder it is passed over."""


@dataclass(frozen=True)
class CheckRun:
    """A run of our checks or, with `is_junit`, of a project's own tests."""

    path: Path
    time: datetime
    commit: str
    error: str
    checks: Sequence[Result]
    batch: str
    """Runs of one batch tested the same code, so a pass in one of them does not undo a failure in another."""
    complete: bool
    """Whether a check that the batch lacks no longer exists."""
    is_junit: bool = False
    implementation: str = "tests"
    source: str = ""
    version: str = ""
    device: str = ""
    transport: str = ""
    seed: int | None = None
    notices: Sequence[str] = ()
    complaints: Sequence[str] = ()

    @property
    def subject(self) -> str:
        """What was checked. Runs on another device or transport do not replace each other."""
        setting = [word for word in (self.device, self.transport) if word not in ("", "cpu", "shm")]
        return f"{self.implementation} ({', '.join(setting)})" if setting else self.implementation


class Machine(NamedTuple):
    """What must be equal for timings to be comparable. CI gives each job a new host name, so that is not."""

    cpu: str
    cores: int | None
    system: str
    python: str

    def __str__(self) -> str:
        cores = f"{self.cores} cores" if self.cores else ""
        return ", ".join(filter(None, [self.cpu, cores, self.system, self.python])) or "an unnamed machine"


class Ratio(NamedTuple):
    """A case's time over that of a peer, or of a limit such as a memory copy."""

    against: str
    kind: str
    seconds: float
    ratio: float
    target: float | None

    @property
    def misses_target(self) -> bool:
        return self.target is not None and self.ratio > self.target


@dataclass(slots=True)
class TimedCase:
    """One benchmark of one run, in seconds. Other projects' files leave the fields with defaults alone."""

    id: str
    name: str
    group: str
    params: Mapping[str, Parameter]
    rounds: int
    minimum: float
    q1: float
    median: float
    q3: float
    implementation: str = ""
    device: str = "cpu"
    ranks: int = 1
    contended: bool = False
    oversubscribed: bool = False
    p90: float | None = None
    p99: float | None = None
    throughput: float | None = None
    throughput_unit: str = ""
    peak_memory: float | None = None
    algorithm_bandwidth: float | None = None
    bus_bandwidth: float | None = None
    ratios: Sequence[Ratio] = ()

    @property
    def subject(self) -> str:
        """What was timed."""
        return subject_of(self.implementation, self.device)


def subject_of(implementation: str, device: str) -> str:
    return implementation if device == "cpu" else f"{implementation} ({device})"


@dataclass(frozen=True)
class BenchRun:
    path: Path
    time: datetime
    commit: str
    commit_time: datetime | None
    dirty: bool
    machine: Machine
    host: str
    python_version: str
    xdist: bool
    cases: Sequence[TimedCase]
    failures: Sequence[Result] = ()
    """The cases that hung, crashed or got a wrong result."""
    implementation: str = ""
    source: str = ""
    device: str = "cpu"
    gate: Comparison | None = None
    project: str = ""
    complete: bool = False

    @property
    def subject(self) -> str:
        """Whose the failures and the gate's verdicts are."""
        return subject_of(self.implementation, self.device)

    @property
    def flaw(self) -> str:
        """Why nothing can be concluded from this run, or an empty string."""
        if self.xdist:
            return "its timings were taken under pytest-xdist, beside other tests; time again without -n"
        if not self.cases and not self.failures and not self.gate:
            return "it is an empty run, with no benchmarks; pytest-benchmark times nothing under xdist"
        return ""


Run = CheckRun | BenchRun
