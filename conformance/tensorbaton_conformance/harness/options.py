"""What one run of the suite was asked to do."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


@dataclass(frozen=True)
class Options:
    implementation: str = "reference"
    seed: int = 0
    full: bool = False
    device: str = "cpu"
    transport: str | None = None
    """`shm` or `mpi`. `None` takes `shm` where the implementation has it."""
    patience: float = 1.0
    """Multiplies every time limit."""

    @staticmethod
    def of(config: "pytest.Config") -> "Options":
        option = config.option
        transport = option.tb_transport or ("mpi" if "mpi" in option.tb_require else None)
        return Options(
            option.tb_impl, option.tb_seed, option.tb_full, option.tb_device, transport, option.tb_patience
        )


def matches(id: str, wanted: str) -> bool:
    """Whether a check or benchmark case is meant by a contract's name, an id or a shell pattern."""
    return wanted in (id, id.partition(".")[0], id.partition("[")[0]) or fnmatchcase(id, wanted)
