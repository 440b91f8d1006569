"""pytest under mpirun: every process becomes a rank, and a copy of rank 0 goes on as the reporter."""

import atexit
import os
import signal
import sys
import traceback
from collections.abc import Generator
from types import FrameType
from typing import Any, NoReturn

import pytest

from ...workers import channels, launcher
from ...workers.agent import Agent, Job, start_mpi
from ...workers.handle import Handle
from ...workers.tree import fork
from ...workers.watch import JobResult, Limits
from ...workers.worker_set import SHUTDOWN_SECONDS, CannotStart, WorkerSet
from .. import private
from .session import RankSession, exit_now, finalize_mpi

_RANK_ZERO_GONE = signal.SIGRTMIN + 8


def split(session: pytest.Session, launch: launcher.Launch, items: list[pytest.Item]) -> "LauncherRanks":
    """Returns only in the reporter."""
    try:
        launcher.check_given(launch)
    except (launcher.NoMpi, launcher.WrongLauncher) as error:
        if launch.rank:
            os._exit(0)  # any other status would have rank 0 killed before it can say why
        raise pytest.UsageError(str(error)) from None
    if launch.rank:
        _be_rank(session, launch, items, None)
    listener = channels.Listener(launch.one_host)
    watched, held = os.pipe()
    rank_zero = os.getpid()
    capture: Any = session.config.pluginmanager.get_plugin("capturemanager")
    if capture:
        capture.stop_global_capturing()  # the two processes must not share its files
    in_rank = fork()
    if capture:
        capture.start_global_capturing()
        capture.suspend_global_capture()
    if in_rank:
        listener.socket.close()
        _be_rank(session, launch, items, listener.address)
    os.close(held)
    os.setsid()  # when a rank dies the launcher kills the others' process groups, and that has to be reported
    launcher.leave_launch()
    if mpi := sys.modules.get("mpi4py.MPI"):
        vars(mpi)["COMM_WORLD"] = mpi.COMM_SELF  # a test that runs once is alone
    return LauncherRanks(session, launch.size, listener, rank_zero, watched)


def _be_rank(
    session: pytest.Session,
    launch: launcher.Launch,
    items: list[pytest.Item],
    address: channels.Address | None,
) -> NoReturn:
    try:
        world = start_mpi(launch.size)
        agent = Agent(world.bcast(address), world.rank, world)
    except launcher.WrongLauncher as error:
        if launch.rank == 0:
            print(f"ERROR: {error}", file=sys.stderr)
        exit_now(0 if launch.rank else pytest.ExitCode.USAGE_ERROR)
    except BaseException:
        traceback.print_exc()
        exit_now(pytest.ExitCode.INTERNAL_ERROR)
    _forbid_success_by_exit()
    RankSession(session, items).serve_and_exit(agent)


def _forbid_success_by_exit() -> None:
    """Hydra may exit with 0 after a rank has called `os._exit(0)` in the middle of a test."""
    rank, leave = os.getpid(), os._exit
    vars(os)["_exit"] = lambda status: leave(status or int(os.getpid() == rank))


class LauncherRanks(WorkerSet):
    """The launcher's ranks. As a plugin, it ends the reporter when they end, and them when it does."""

    def __init__(
        self, session: pytest.Session, size: int, listener: channels.Listener, rank_zero: int, its_pipe: int
    ) -> None:
        super().__init__(size)
        self._session = session
        self._listener = listener
        self._rank_zero = rank_zero
        self._interruptible = False
        self._shares_mpi = "mpi4py.MPI" in sys.modules  # with rank 0, which will shut it down
        # The launcher's signals do not reach the reporter, so Ctrl-C arrives as the end of rank 0.
        signal.signal(_RANK_ZERO_GONE, self._interrupt)
        channels.signal_on_input(its_pipe, os.getpid(), _RANK_ZERO_GONE)

    def gather(self) -> None:
        self._session.config.pluginmanager.register(self, "tensorbaton-given-ranks")
        try:
            with self.starting(self._listener, self.launcher_is_leaving):
                pass
        except CannotStart as error:
            raise pytest.UsageError(f"under mpirun, {error}") from None

    def launcher_is_leaving(self) -> bool:
        return os.getppid() != self._rank_zero

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._stop("mpirun has ended the ranks")
        if self._interruptible:
            raise KeyboardInterrupt

    def _stop(self, reason: str) -> None:
        self.usable = False
        self._session.shouldfail = self._session.shouldfail or reason
        # Open MPI stops passing output on about a second from now, and saving timings takes longer.
        private.timings(self._session.config).clear()

    def run(self, job: Job, limits: Limits, size: int | None = None) -> JobResult:
        self._interruptible = False
        return super().run(job, limits, size)

    def how_it_died(self, handle: Handle) -> str:
        self._stop(f"rank {handle.rank} died, so mpirun is ending the run")
        return "died"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self._interruptible = True
        try:
            return (yield)
        finally:
            self._interruptible = False

    def end(self, status: int) -> NoReturn:
        """Hands the exit status to the ranks, from which the launcher takes it."""
        within = SHUTDOWN_SECONDS * self._session.config.option.tb_patience
        try:
            atexit._run_exitfuncs()
            if not self._shares_mpi:
                finalize_mpi()
            sys.stdout.flush()
            if self.usable and (trouble := self.finish(status, within)):
                print(f"ERROR: {trouble}", file=sys.stderr)
        finally:
            if not self.handles and not self.launcher_is_leaving():  # it is still waiting for the others
                os.kill(self._rank_zero, signal.SIGKILL)
            self.kill()
            exit_now(status)
