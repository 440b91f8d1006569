"""Finds ranks for a job: those that mpirun gave, ones that are still up from the last job, or new ones."""

import functools
import signal
from dataclasses import dataclass, field

from . import launcher
from .agent import Agent, Program, serve, start_mpi
from .channels import Address, Listener
from .forking import ForkedWorkers, ForkServer
from .handle import Handle
from .tree import ORDERS, ProcessTree, Surroundings, ending
from .worker_set import SHUTDOWN_SECONDS, WorkerSet


class _MpiRanks(WorkerSet):
    tree: ProcessTree

    def __init__(self, size: int, mpiexec: str | None, program: Program, surroundings: Surroundings) -> None:
        command = [*launcher.launch_command(mpiexec), *launcher.passing_on(ORDERS, mpiexec), "-n", str(size)]
        listener = Listener(one_host=not launcher.may_use_other_hosts(mpiexec))
        main = functools.partial(_be_mpi_rank, listener.address, size, program)
        super().__init__(size, ProcessTree(main, surroundings, command))
        with self.starting(listener, lambda: self.tree.exit_code() is not None):
            pass

    def how_it_died(self, handle: Handle) -> str:
        code = self.tree.exit_code(within=8)
        return "died" if code is None else f"died, and mpiexec {ending(code)}"

    def finish(self, status: int = 0, within: float = SHUTDOWN_SECONDS) -> str:
        if trouble := super().finish(status, within):
            return trouble
        return (
            "" if self.tree.exit_code(within) == 0 else f"the ranks did not shut down cleanly{self.output()}"
        )

    def kill(self) -> None:
        started = len(self.handles) == self.size
        # Ranks that never connected are known only as the launcher's descendants.
        files = {path for one in self.tree.processes() for path in launcher.mpi_files(one.pid)}
        super().kill()
        # A launcher without ranks removes its files and exits.
        self.tree.exit_code(within=10 if started else 0)
        self.tree.close()
        launcher.remove(files)


def _be_mpi_rank(address: Address, size: int, program: Program) -> int | str:
    launch = launcher.given_launch()
    try:
        # Of a launcher that sets no variables that we know, only MPI can tell the rank.
        waits = launch and launch.size == size and hasattr(program, "starts_mpi_itself")
        rank = launch.rank if launch and waits else start_mpi(size).rank
    except launcher.WrongLauncher as error:
        return str(error)
    return program(functools.partial(Agent, address, rank, size))


class _PlainRanks(ForkedWorkers):
    """Forks of a server of their own."""

    def kill(self) -> None:
        super().kill()
        self._server.kill()


@dataclass
class RankPool:
    mpiexec: str | None = None
    given: WorkerSet | None = None
    replaced_given: bool = False
    _started: list[tuple[object, WorkerSet]] = field(default_factory=list)

    def get(self, size: int, mpi: bool, surroundings: Surroundings, program: Program = serve) -> WorkerSet:
        """`size` ranks, or all the given ones. Raises `NoMpi`, `WrongLauncher` or `CannotStart`."""
        if self.given and self.given.usable:
            return self.given
        self.replaced_given = self.given is not None
        wanted = size, mpi, surroundings, program
        if ranks := next((ranks for kind, ranks in self._started if kind == wanted), None):
            return ranks
        if mpi:
            ranks = _MpiRanks(size, self.mpiexec, program, surroundings)
        else:
            ranks = _PlainRanks(ForkServer(surroundings), size, program)
        self._started.append((wanted, ranks))
        return ranks

    def has_mpi(self) -> bool:
        try:
            return bool(self.given or launcher.launch_command(self.mpiexec))
        except (launcher.NoMpi, launcher.WrongLauncher):
            return False

    def discard(self, ranks: WorkerSet) -> None:
        """Ends ranks on which a job has failed. Given ranks cannot be had again, so they stay while they work."""
        if ranks is not self.given:
            self._started = [entry for entry in self._started if entry[1] is not ranks]
            try:
                if ranks.usable:
                    ranks.finish(within=5)  # lets fixtures clean up; the job's failure is the news
            finally:
                ranks.kill()
        elif not ranks.usable:
            for handle in ranks.handles:  # killing them would have the launcher end the whole run
                handle.send_signal(signal.SIGSTOP, to_group=True)

    def dismiss(self, within: float = SHUTDOWN_SECONDS) -> str:
        """Ends the ranks started so far. Says what went wrong with their shutdown, if anything."""
        try:
            return "\n\n".join(
                filter(None, (one.finish(0, within) for _, one in self._started if one.usable))
            )
        finally:
            while self._started:
                self._started.pop()[1].kill()
