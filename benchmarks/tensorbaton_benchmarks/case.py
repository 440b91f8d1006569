"""What a benchmark case is: a workload, its parameters, and the peers and limits that it stands beside."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from tensorbaton_conformance.loading import load_on
from tensorbaton_conformance.trial import Trial

Parameter = int | str


@dataclass(frozen=True)
class Bench:
    """What a workload is set up with."""

    trial: Trial
    cache: Path
    """A folder that lasts for the whole run."""
    implementation: str
    peer: Any = None
    """This rank, with its group, in a case that runs on ranks."""

    @property
    def impl(self) -> Any:
        return load_on(self.implementation, self.device)

    @property
    def device(self) -> str:
        return self.trial.options.device


@dataclass(frozen=True)
class Workload:
    step: Callable[[], Any]
    """What is timed."""
    verify: Callable[[Any], None]
    """Given what a step returned, raises a `Violation` if the work was not done, or done wrong."""
    prepare: Callable[[], object] | None = None
    """Runs before each step, untimed."""
    operations: float = 1
    """How many operations one step makes. Times are reported per operation."""


Setup = Callable[..., AbstractContextManager[Workload]]
"""Takes a `Bench` and the case's parameters."""


@dataclass(frozen=True)
class Baseline:
    """Timed in turn with the case. A peer does the same job; a limit is the least that the job could cost."""

    name: str
    kind: Literal["peer", "limit"]
    setup: Setup
    target: float | None = None
    """The ratio that the reference aims to stay under."""
    target_across_hosts: float | None = None

    own: bool = False
    """Whether a peer runs the implementation's own code."""

    @property
    def is_foreign(self) -> bool:
        """Its faults are then not the case's."""
        return self.kind == "peer" and not self.own

    def aiming(self, target: float | None) -> "Baseline":
        return replace(self, target=target)


def through(adapter: str, setup: Setup) -> Setup:
    """The same workload, on another implementation."""
    return lambda bench, **params: setup(replace(bench, implementation=adapter), **params)


def varied(setup: Setup, **changes: Parameter) -> Setup:
    """The same workload, with other parameters."""
    return lambda bench, **params: setup(bench, **{**params, **changes})


@dataclass(frozen=True)
class Case:
    name: str
    setup: Setup
    params: Mapping[str, Parameter] = field(default_factory=dict)
    baselines: Sequence[Baseline] = ()
    needs: Sequence[str] = ()
    """Capabilities of the case's contract."""
    unit: str = "calls"
    """What one operation is. A case that moves `payload` bytes in each reports bytes instead."""
    payload: int = 0
    shared_bytes: int = 0
    """How much of /dev/shm it needs."""
    contended: bool = False
    """Whether several threads or processes take part, which makes timings noisier."""
    full: bool = False
    """Whether it is left to full runs."""
    gpu: bool = False
    """Whether it runs only on a GPU. The baselines of other cases are on the CPU, and are left out there."""

    @property
    def id(self) -> str:
        params = ",".join(f"{name}={value}" for name, value in self.params.items())
        return f"{self.name}[{params}]" if params else self.name

    @property
    def contract(self) -> str:
        return self.name.partition(".")[0]

    @property
    def ranks(self) -> int:
        """The size of the group that it runs on, or 0 for none."""
        return int(self.params.get("ranks", 0))
