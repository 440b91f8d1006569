"""Recognises an MPI launcher around this process, and finds the one that goes with mpi4py's library."""

import contextlib
import functools
import importlib.util
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OPEN_MPI = "Open MPI"
HYDRA = "MPICH (Hydra)"
SRUN_WITHOUT_MPI = "srun"

# What a launcher tells its ranks. Settings that the user exported for MPI are not among them.
_LAUNCHER_VARIABLE = re.compile(
    r"PMI_|PMIX_(?!MCA_)|HYDI_|MPI_LOCAL|PRTE_LAUNCHED|OMPI_(?!ALLOW_RUN_AS_ROOT|MCA_)"
    r"|OMPI_MCA_(orte_|ess|pmix|initial_wdir|num_procs|shmem_RUNTIME|mpi_oversubscribe)"
    r"|SLURM_(STEP|PROCID|LOCALID|NODEID|GTIDS|TASK_PID)"
)
# From these, mpiexec would take the hosts of a batch system's allocation.
_ALLOCATION_VARIABLE = re.compile(
    r"SLURM_|PBS_(NODEFILE|JOBID|ENVIRONMENT)|LSB_(JOBID|MCPU_HOSTS)|PE_HOSTFILE"
)
_HOST_FLAG = re.compile(r"--?(hosts?|hostfile|machinefile|rankfile|f|H)(=|$)")
_TAKEN = "TENSORBATON_RANK"
_JOB_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "PMIX_SERVER_URI2", "PMI_PORT")
_PRINT_VENDOR = (
    "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"
)


class NoMpi(Exception):
    """This machine cannot start MPI ranks."""


class WrongLauncher(Exception):
    """The launcher belongs to another MPI than the library that mpi4py loads."""


@dataclass(frozen=True)
class Launch:
    """This process's place in a job that someone started with `mpirun` or `srun`."""

    family: str | None
    rank: int
    size: int
    one_host: bool


def given_launch() -> Launch | None:
    get = os.environ.get
    hydra = HYDRA if get("HYDI_CONTROL_FD") else None
    for family, rank, size, local_size in (
        (OPEN_MPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        (hydra, "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
        (None if get("PMIX_RANK") else SRUN_WITHOUT_MPI, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""),
        (None, "PMIX_RANK", "SLURM_STEP_NUM_TASKS", ""),
    ):
        if get(rank, "").isdecimal() and get(size, "").isdecimal():
            if get(size) == "1" and not (get(local_size) or family == OPEN_MPI):
                return None  # a step of one task, such as the shell of `srun --pty`
            if get(local_size):
                one_host = get(local_size) == get(size)
            else:
                one_host = get("SLURM_STEP_NUM_NODES") == "1" or get("SLURM_STEP_TASKS_PER_NODE") == get(size)
            return Launch(family, int(os.environ[rank]), int(os.environ[size]), one_host)
    return None


def job_identity() -> str:
    """The same for a launch's processes on one host. No other launch there has it."""
    parts: list[object] = [os.environ[name] for name in _JOB_VARIABLES if name in os.environ]
    with (
        contextlib.suppress(KeyError, ValueError, OSError),
        socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as link,  # of a pair that the launcher made
    ):
        parts.append(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED))
    return repr(parts or os.getppid())


@contextlib.contextmanager
def taking_place() -> Iterator[None]:
    """This process is the rank. What it starts inherits the launcher's variables, and is none."""
    os.environ[_TAKEN] = _place()
    try:
        yield
    finally:
        os.environ.pop(_TAKEN, None)


def place_is_taken() -> bool:
    return os.environ.get(_TAKEN) == _place()


def _place() -> str:
    names = sorted(filter(_LAUNCHER_VARIABLE.match, os.environ))
    return " ".join(
        os.environ[name] for name in names if name.endswith(("RANK", "SIZE", "_FD", "ID", "SPACE"))
    )


def environment_without_launcher() -> dict[str, str]:
    """The environment for a process that must not take itself for one of the launcher's ranks."""
    return {
        name: value
        for name, value in os.environ.items()
        if not _LAUNCHER_VARIABLE.match(name) and name != _TAKEN
    }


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
    advice = f"Use the mpiexec that came with {vendor}"
    if "SLURM_STEP_ID" in os.environ:
        advice += ", or give srun the --mpi= that it was built for"
    return WrongLauncher(f"wrong MPI launcher: {seen}, but mpi4py uses {vendor}. {advice}.")


def check_given(launch: Launch) -> None:
    """Raises `NoMpi` or `WrongLauncher` if mpi4py cannot join these processes, as far as that shows beforehand."""
    library_vendor()
    if launch.family == SRUN_WITHOUT_MPI:
        raise wrong_launcher("srun started these tasks without MPI")
    if not _fits_library(launch.family):
        raise wrong_launcher(f"these ranks were started by the mpirun of {launch.family}")


def launch_command(chosen: str | None) -> tuple[str, ...]:
    """`chosen` with its flags, or else the first launcher beside Python or on PATH that fits, with those it needs."""
    family, (path, *flags) = _find_launcher(chosen)
    if family == OPEN_MPI:
        flags += [flag for flag in ("--allow-run-as-root", "--oversubscribe") if flag not in flags]
        flags += [] if any("bind-to" in flag for flag in flags) else ["--bind-to", "none"]
    hidden = [] if may_use_other_hosts(chosen) else filter(_ALLOCATION_VARIABLE.match, os.environ)
    unset = [f"--unset={name}" for name in hidden]
    return *(["env", *unset] if unset else []), path, *flags


def may_use_other_hosts(chosen: str | None) -> bool:
    """MPI's own launchers stay on this host unless a flag names hosts. Others, such as srun, go where they like."""
    family, command = _find_launcher(chosen)
    return family is None or any(map(_HOST_FLAG.match, command[1:]))


def passing_on(variable: str, chosen: str | None) -> list[str]:
    """The flags that take an environment variable to other hosts."""
    return ["-x", variable] if _find_launcher(chosen)[0] == OPEN_MPI else []


@functools.cache
def _find_launcher(chosen: str | None) -> tuple[str | None, tuple[str, ...]]:
    library_vendor()
    beside_python = str(Path(sys.executable).with_name("mpiexec"))
    names, flags = [beside_python, "mpiexec", "mpiexec.openmpi", "mpiexec.mpich", "mpirun"], []
    if chosen:
        try:
            words = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        except ValueError as error:
            raise WrongLauncher(f"the MPI launcher {chosen!r} cannot be read as a command: {error}") from None
        names, flags = words[:1], words[1:]
        if not (names and shutil.which(names[0])):
            raise WrongLauncher(f"the MPI launcher {(names or [chosen])[0]!r} is not a program")
    misfits = []
    for path in filter(None, map(shutil.which, names)):
        version = _ask(path, "--version").stdout
        family = HYDRA if "HYDRA" in version else OPEN_MPI if re.search("Open ?(MPI|RTE)", version) else None
        if _fits_library(family):
            return family, (path, *flags)
        misfits.append(f"{path} belongs to {family}")
    if misfits:
        raise wrong_launcher(misfits[0])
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
