"""Whether mpirun, srun or torchrun started this process, as one of several."""

import os
from typing import NamedTuple


class Launcher(NamedTuple):
    program: str
    rank: int
    size: int
    job: str | None
    """The name under which its tasks meet on one host. `None` if they meet through MPI."""


def launcher() -> Launcher | None:
    """The innermost one. A step of one task, such as the shell of `srun --pty`, does not count."""
    get = os.environ.get
    mpi_size = get("OMPI_COMM_WORLD_SIZE") or get("PMI_SIZE")
    if (
        get("RANK")
        and get("WORLD_SIZE")
        and (get("TORCHELASTIC_RUN_ID") or (get("MASTER_PORT") and not mpi_size))
    ):
        found = _torchrun()
    elif mpi_size:
        found = Launcher(
            "mpirun", int(get("OMPI_COMM_WORLD_RANK") or get("PMI_RANK") or 0), int(mpi_size), None
        )
        if get("OMPI_COMM_WORLD_SIZE") or get("MPI_LOCALNRANKS"):  # a real mpirun, even of one rank
            return found
    elif get("SLURM_STEP_NUM_TASKS") and get("SLURM_PROCID"):
        one_host = get("SLURM_STEP_NUM_NODES") == "1"
        job = f"srun/{get('SLURM_JOB_ID')}/{get('SLURM_STEP_ID')}" if one_host else None
        found = Launcher(
            "srun", int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_STEP_NUM_TASKS"]), job
        )
    else:
        return None
    return found if found.size > 1 else None


def _torchrun() -> Launcher:
    get, size = os.environ.get, int(os.environ["WORLD_SIZE"])
    local = get("LOCAL_WORLD_SIZE") or (
        size if get("MASTER_ADDR") in ("localhost", "127.0.0.1", "::1") else 1
    )
    if int(local) != size:
        raise RuntimeError(
            f"this torchrun job has {size} ranks, of which {local} are on this host. "
            "Segments cross hosts only through MPI: start the job with mpirun"
        )
    job = "/".join(
        get(name, "") for name in ("TORCHELASTIC_RUN_ID", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT")
    )
    return Launcher("torchrun", int(os.environ["RANK"]), size, f"torchrun/{job}")
