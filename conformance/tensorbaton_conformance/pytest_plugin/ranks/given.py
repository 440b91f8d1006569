"""pytest under a launcher: every process becomes a rank, and rank 0 starts the reporter.

The reporter is a new interpreter. A fork would be unsafe once MPI has started, as a plugin or conftest may have
made it do by now.
"""

import atexit
import contextlib
import ctypes
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest

from ...workers import channels, launcher
from ...workers.agent import Agent, running_mpi, start_mpi
from ...workers.deadline import poll_until
from ...workers.worker_set import START_SECONDS
from .. import private
from .marker import seeds_of
from .project import mpi_plugins, only_the_projects
from .session import RankSession

LEAVE_FAILED = signal.SIGHUP
"""It makes a rank exit with its number, 1, wherever that rank is stuck."""
_BOOTSTRAP = (
    "import pickle, sys; pipe = open(int(sys.argv[1]), 'rb'); sys.path[:] = pickle.load(pipe); "
    f"from {__package__}.launched import report; report(pickle.load(pipe), pipe)"
)


@dataclass(frozen=True)
class Handover:
    """What the reporter learns from rank 0. It loads no conftest, which may need all the ranks to import."""

    launch: launcher.Launch
    listener: channels.Listener
    rank_zero: int
    arguments: tuple[str, ...]
    blocked: list[str]
    options: dict[str, bytes]
    """Each is a pickle of its own, since only those that the reporter has are unpickled."""
    seeds: dict[str, int | str]
    settings: list[str]
    header: list[Any]


def why_not(launch: launcher.Launch) -> str:
    """Why these processes cannot be made ranks, if so. On one host that needs no MPI."""
    try:
        if not (launch.one_host and launch.family in (None, launcher.SRUN_WITHOUT_MPI)):
            launcher.check_given(launch)
    except launcher.WrongLauncher as error:
        return str(error)
    except launcher.NoMpi as error:
        return "" if launch.one_host else str(error)
    return ""


def be_rank(config: pytest.Config, launch: launcher.Launch) -> None:
    session = RankSession(lambda: _connect(config, launch))
    session.join(config)
    config.pluginmanager.register(session)
    config.pluginmanager.register(_Leaving())


class _Leaving:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """For each test anew, since UCX takes the signal when MPI starts."""
        if not callable(signal.getsignal(LEAVE_FAILED)):
            (libc := ctypes.CDLL(None)).signal(int(LEAVE_FAILED), libc._exit)

    def pytest_internalerror(self, excrepr: object) -> None:
        """A rank's terminal shows nothing. Nor would the launcher end the others for a mere exit status."""
        print(f"ERROR: inside pytest, on a rank:\n{excrepr}", file=sys.stderr, flush=True)
        if not RankSession.current.is_connected:
            os.kill(os.getpid(), signal.SIGKILL)


def _connect(config: pytest.Config, launch: launcher.Launch) -> Agent:
    address = channels.Address.agreed_by(launcher.job_identity()) if launch.one_host else None
    try:
        world = None if address else start_mpi(launch.size)
    except launcher.WrongLauncher as error:
        raise pytest.UsageError(str(error)) from None
    has_ended: Callable[[], object] = lambda: world is not None  # noqa: E731
    if launch.rank == 0:
        listener = channels.Listener(launch.one_host, address)
        with listener.socket:
            address, reporter = listener.address, _start_reporter(config, launch, listener)
        atexit.register(reporter.poll)  # so that it is not collected while it runs
        has_ended = lambda: reporter.poll() is not None  # noqa: E731
    address = world.bcast(address) if world else address
    assert address
    attempts: list[Agent | ConnectionError] = []

    def is_settled() -> bool:
        try:
            attempts[:] = [Agent(address, launch.rank, launch.size)]
        except ConnectionError as error:  # rank 0 may not be listening yet
            attempts[:] = [error]
        return isinstance(attempts[0], Agent) or bool(has_ended())

    poll_until(is_settled, START_SECONDS)
    if not isinstance(attempts[0], Agent):
        raise pytest.UsageError(str(attempts[0]))
    _set_exit_statuses()
    return attempts[0]


def _start_reporter(
    config: pytest.Config, launch: launcher.Launch, listener: channels.Listener
) -> subprocess.Popen[bytes]:
    options = {}
    for name, value in vars(config.option).items():
        with contextlib.suppress(Exception):
            options[name] = pickle.dumps(value)
    before_pytest_9 = {"startdir": getattr(config, "rootdir", config.rootpath)}
    header = only_the_projects(config, "pytest_report_header")(
        config=config, start_path=config.rootpath, **before_pytest_9
    )
    invocation = config.invocation_params
    arguments, names = tuple(map(str, invocation.args)), private.setting_names(config)
    handover = Handover(
        launch,
        listener,
        os.getpid(),
        arguments,
        mpi_plugins(config),
        options,
        seeds_of(config),
        names,
        header,
    )
    watched, held = os.pipe()  # it stays open, and its end tells the reporter of this rank's
    with private.with_the_terminal(config):
        reporter = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, str(watched)],
            cwd=invocation.dir,
            env=launcher.environment_without_launcher(),
            pass_fds=[watched, listener.socket.fileno()],
            # When a rank dies the launcher kills the others' process groups, and that has to be reported.
            start_new_session=True,
        )
    os.close(watched)
    with open(held, "wb", closefd=False) as pipe:
        pipe.write(pickle.dumps(sys.path) + pickle.dumps(handover))
    return reporter


def _set_exit_statuses() -> None:
    rank, leave = os.getpid(), os._exit
    # Hydra may exit with 0 after a rank has called `os._exit(0)` in the middle of a test.
    vars(os)["_exit"] = lambda status: leave(
        status or int(os.getpid() == rank and RankSession.current.serving)
    )
    atexit.register(_finalize_unclaimed)


def _finalize_unclaimed() -> None:
    """mpi4py does so if it has started MPI, and so does a program that has come to its own `Init`."""
    if (mpi := running_mpi()) and not mpi.Is_initialized():
        mpi.Finalize()
