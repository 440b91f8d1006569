"""Workers that are forks of a server, so that what it has imported is imported once."""

import functools
import os
import traceback
from typing import Any

import psutil

from .agent import Agent, Job, Program, Rank, serve, serve_and_exit
from .channels import Address, Listener
from .deadline import poll_until
from .handle import Handle
from .reaper import end_processes
from .tree import ProcessTree, Surroundings, ending, flush_output, fork
from .watch import Limits
from .worker_set import SHUTDOWN_SECONDS, START_SECONDS, CannotStart, WorkerSet


class ForkServer(WorkerSet):
    """One worker in a new interpreter. It has one set of forks at a time."""

    tree: ProcessTree

    def __init__(self, surroundings: Surroundings) -> None:
        listener = Listener()
        super().__init__(1, ProcessTree(functools.partial(serve_and_exit, listener.address), surroundings))
        with self.starting(listener, lambda: self.tree.exit_code() is not None):
            self.folder = self.tree.folder

    @property
    def is_alive(self) -> bool:
        return self.usable and self.tree.exit_code() is None and not self.handles[0].gone()

    def call(self, job: Job) -> Any:
        """The job's value, or `None` if the server is lost."""
        return self.run(job, Limits(START_SECONDS)).ranks[0].value if self.is_alive else None

    def how_it_died(self, handle: Handle) -> str:
        return ending(self.tree.exit_code(within=10))

    def kill(self) -> None:
        if self.usable:
            self.finish(within=5)  # what was imported may have exit handlers that clear up
        super().kill()
        self.tree.close()


class ForkedWorkers(WorkerSet):
    """`preload` is unpickled in the server, which so imports what it needs."""

    def __init__(
        self, server: ForkServer, size: int, program: Program = serve, preload: object = None
    ) -> None:
        super().__init__(size, server.tree)
        self._server = server
        self._earlier = set(server.tree.processes())
        self._running: set[int] = set()
        self._codes: dict[int, int | None] = {}
        listener = Listener()
        server.tree.take_output()
        with self.starting(listener, lambda: self._reap(self._running, 0)):
            self._running = server.call(functools.partial(_fork, listener.address, size, program, preload))
            if not self._running:
                self._running = set()
                raise CannotStart("the fork server did not start the processes")

    def _reap(self, pids: set[int], within: float) -> bool:
        """Whether any of them has ended."""
        codes = self._server.call(functools.partial(_exit_codes, pids, within))
        self._codes |= dict.fromkeys(pids) if codes is None else codes
        self._running = self._running - self._codes.keys()
        return bool(pids & self._codes.keys())

    def processes(self) -> list[psutil.Process]:
        servers = [handle.pid for handle in self._server.handles]
        return [process for process in super().processes() if process.pid not in servers]

    def how_it_died(self, handle: Handle) -> str:
        self._reap({handle.pid}, 5)
        if self._server.is_alive:
            return ending(self._codes.get(handle.pid))
        return f"was lost with its parent process, which {self._server.how_it_died(handle)}"

    def finish(self, status: int = 0, within: float = SHUTDOWN_SECONDS) -> str:
        if trouble := super().finish(status, within):
            return trouble
        self._reap(self._running, within)
        return f"the ranks did not shut down cleanly{self.output()}" if any(self._codes.values()) else ""

    def kill(self) -> None:
        super().kill()
        end_processes(lambda: [one for one in self._server.tree.processes() if one not in self._earlier])
        self._reap(self._running, 5)


def _fork(address: Address, size: int, program: Program, preload: object, server: Rank) -> set[int]:
    pids = set()
    for rank in range(size):
        if pid := fork():
            pids.add(pid)
            continue
        status = 1
        try:
            os.setpgrp()
            server.agent.disown()
            status = program(functools.partial(Agent, address, rank))
        except BaseException:
            traceback.print_exc()
        finally:
            flush_output()
            os._exit(status)
    return pids


def _exit_codes(pids: set[int], within: float, server: Rank) -> dict[int, int | None]:
    codes: dict[int, int | None] = {}

    def all_have_ended() -> bool:
        for pid in pids - codes.keys():
            try:
                if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    codes[pid] = os.waitstatus_to_exitcode(ended[1])
            except ChildProcessError:  # the implementation reaps children itself
                codes[pid] = None
        return len(codes) == len(pids)

    poll_until(all_have_ended, within)
    return codes
