"""Recognises an MPI launcher around this process, and finds the one that goes with mpi4py's library."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

OPEN_MPI = "Open MPI"
HYDRA = "MPICH (Hydra)"

# What a launcher tells its ranks. Settings that the user exported for MPI are not among them.
_LAUNCHER_VARIABLE = re.compile(
    r"PMI_|PMIX_|HYDI_|MPI_LOCAL|PRTE_LAUNCHED|OMPI_(?!ALLOW_RUN_AS_ROOT|MCA_)"
    r"|OMPI_MCA_(orte_|ess|pmix|initial_wdir|num_procs|shmem_RUNTIME|mpi_oversubscribe)"
)
_PRINT_VENDOR = (
    "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"
)


class NoMpi(Exception):
    """This machine cannot start MPI ranks."""


class WrongLauncher(Exception):
    """The launcher belongs to another MPI than the library that mpi4py loads."""


@dataclass(frozen=True)
class Launch:
    """This process's place in a job that someone started with `mpirun`."""

    family: str | None
    rank: int
    size: int
    one_host: bool


def given_launch() -> Launch | None:
    for family, rank, size, local_size in (
        (OPEN_MPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        (HYDRA if "HYDI_CONTROL_FD" in os.environ else None, "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
        (None, "PMIX_RANK", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"),
    ):
        if os.environ.get(rank, "").isdecimal() and os.environ.get(size, "").isdecimal():
            one_host = os.environ.get(local_size) == os.environ[size]
            return Launch(family, int(os.environ[rank]), int(os.environ[size]), one_host)
    return None


def environment_without_launcher() -> dict[str, str]:
    """The environment for a process that must not take itself for one of the launcher's ranks."""
    return {name: value for name, value in os.environ.items() if not _LAUNCHER_VARIABLE.match(name)}


def leave_launch() -> None:
    """Makes a forked copy of a rank an ordinary process."""
    if os.environ.get("PMI_FD", "").isdecimal():
        os.close(int(os.environ["PMI_FD"]))  # Hydra learns of a rank's end when this closes
    for name in os.environ.keys() - environment_without_launcher().keys():
        del os.environ[name]


@functools.cache
def library_vendor() -> str:
    """Asks in another process, because importing mpi4py's MPI starts it."""
    if "mpi4py.MPI" in sys.modules:
        return str(sys.modules["mpi4py.MPI"].get_vendor()[0])
    if importlib.util.find_spec("mpi4py") is None:
        raise NoMpi("mpi4py is not installed: pip install 'tensorbaton[mpi]'")
    answer = _ask(sys.executable, "-c", _PRINT_VENDOR)
    if answer.returncode:
        raise NoMpi("mpi4py finds no MPI library: install one, for example with pip install mpich")
    return answer.stdout.strip()


def _fits_library(family: str | None) -> bool:
    return family is None or (family == OPEN_MPI) == (library_vendor() == OPEN_MPI)


def wrong_launcher(seen: str) -> WrongLauncher:
    vendor = library_vendor()
    return WrongLauncher(
        f"wrong MPI launcher: {seen}, but mpi4py uses {vendor}. Use the mpiexec that came with {vendor}."
    )


def check_given(launch: Launch) -> None:
    library_vendor()
    if not _fits_library(launch.family):
        raise wrong_launcher(f"these ranks were started by the mpirun of {launch.family}")


@functools.cache
def launch_command(chosen: str | None) -> tuple[str, ...]:
    """`chosen`, or else the first launcher beside Python or on PATH that fits, with the flags it needs."""
    library_vendor()
    beside_python = str(Path(sys.executable).with_name("mpiexec"))
    names = [chosen] if chosen else [beside_python, "mpiexec", "mpiexec.openmpi", "mpiexec.mpich", "mpirun"]
    misfits = []
    for path in filter(None, map(shutil.which, names)):
        version = _ask(path, "--version").stdout
        family = HYDRA if "HYDRA" in version else OPEN_MPI if re.search("Open ?(MPI|RTE)", version) else None
        if not _fits_library(family):
            misfits.append(f"{path} belongs to {family}")
        elif family == OPEN_MPI:
            return path, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"
        else:
            return (path,)
    if misfits:
        raise wrong_launcher(misfits[0])
    if chosen:
        raise wrong_launcher(f"{chosen} is not a program")
    raise NoMpi("there is no mpiexec beside Python or on PATH")


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=environment_without_launcher(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


def mpi_files(pid: int) -> set[str]:
    """The files in /dev/shm that a rank's MPI has mapped. MPI removes them only when it ends in order."""
    try:
        maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
    except OSError:
        return set()
    return set(re.findall(r"(/dev/shm/(?:mpich_|ucx_shm_|vader_segment|sm_segment|osc_)\S*)$", maps, re.M))


def remove(files: set[str]) -> None:
    for path in files:
        Path(path).unlink(missing_ok=True)
