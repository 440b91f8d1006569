"""What one run was asked to do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """The settings of a run of the suite. Each field is the option of `tensorbaton check` that has its name.

    `implementation` is `--impl`.
    """

    implementation: str = "reference"
    seed: int = 0
    full: bool = False
    device: str = "cpu"
    transport: str | None = None
    patience: float = 1.0
    """Multiplies every time limit."""
    only: Sequence[str] = ()
    require: Sequence[str] = ()
    known: Path | None = None
    update_known: bool = False
    strict_known: bool = False
    replay: str | None = None
    """The token of a schedule, which its check tries first."""
    repeat: int = 1
    """How often a check that passes is run."""

    def __post_init__(self) -> None:
        if self.repeat < 1:
            raise ValueError(f"a check is run at least once, not {self.repeat} times")
        if not 0 < self.patience <= 1000:
            raise ValueError(f"the patience must be above 0 and at most 1000, not {self.patience:g}")

    @property
    def asked_transport(self) -> str | None:
        return self.transport or ("mpi" if "mpi" in self.require else None)

    def transport_for(self, capabilities: Collection[str], in_mpi: bool = False) -> str:
        """What carries segments. Unless asked, it is MPI only where MPI runs the ranks or nothing else can."""
        over_mpi = "segments.from_mpi" in capabilities and (in_mpi or "segments.join" not in capabilities)
        return self.asked_transport or ("mpi" if over_mpi else "shm")


def matches(id: str, wanted: str) -> bool:
    """Whether a check or benchmark case is meant by a contract's name, an id or a shell pattern."""
    return wanted in (id, id.partition(".")[0], id.partition("[")[0]) or fnmatchcase(id, wanted)
