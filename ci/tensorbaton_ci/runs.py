"""One model of stored runs: our check files, and pytest-benchmark files from any project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from tensorbaton_conformance.results import Result

Parameter = str | int | float | bool


@dataclass(frozen=True)
class CheckRun:
    path: Path
    time: datetime
    commit: str
    implementation: str
    version: str
    device: str
    transport: str
    seed: int | None
    error: str
    notices: Sequence[str]
    checks: Sequence[Result]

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
class Case:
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
    cases: Sequence[Case]
    failures: Sequence[Result] = ()
    """Our cases that hung, crashed or got a wrong result."""
    failed_subject: str = ""

    @property
    def flaw(self) -> str:
        """Why nothing can be concluded from this run, or an empty string."""
        if self.xdist:
            return "its timings were taken under pytest-xdist, beside other tests; time again without -n"
        if not self.cases and not self.failures:
            return "it is an empty run, with no benchmarks; pytest-benchmark times nothing under xdist"
        return ""


Run = CheckRun | BenchRun
