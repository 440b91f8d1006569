"""A rank's side: connects to the reporter and runs the jobs it sends."""

import collections
import faulthandler
import itertools
import os
import pickle
import signal
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, NoReturn

from tensorbaton._deadline import Deadline

from . import launcher, wire

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_STACKS_SIGNAL = signal.SIGRTMIN + 7  # one that libraries and tests are unlikely to use

# A freed communicator's identity is used again, and with it whatever its test left unreceived. So they
# are kept, up to half of the 2,048 that MPICH can have.
_COMMUNICATORS_KEPT = 1000
_used_communicators: "collections.deque[Intracomm]" = collections.deque()


class Abandoned(BaseException):
    """Ends a wait for ranks that will not come. It is a consequence, never the cause to report."""


class Rank:
    """What a job is given. Its waits go through the reporter, not through the code under test."""

    def __init__(
        self, control: Connection, rank: int, size: int, name: str, comm: "Intracomm | None"
    ) -> None:
        self.rank = rank
        self.size = size
        self.name = name  # the same on all ranks, and different for each job
        self.comm = comm  # None unless MPI started the ranks
        self._control = control
        self._gathers = itertools.count()
        self._groups = itertools.count()

    def open_group(self, kind: Any, transport: str, **settings: Any) -> Any:
        """A new group of an implementation's `Group` class. Every rank makes the same calls."""
        if transport == "mpi":
            # A communicator of its own: what one group leaves unfinished must not reach the next.
            return kind.from_mpi(self.own_comm(), **settings)
        return kind.join(f"{self.name}-{next(self._groups)}", self.rank, self.size, **settings)

    def own_comm(self) -> "Intracomm":
        """Collective: a duplicate of `comm`, which the harness frees long after the job."""
        assert self.comm is not None
        _used_communicators.append(self.comm.Dup())
        return _used_communicators[-1]

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        turn = next(self._gathers)
        return self._trade({(turn, self.rank): value}, [(turn, rank) for rank in range(self.size)])

    def meet(self) -> None:
        self.gather(None)

    def announce(self, event: str, value: Any = None) -> None:
        self._trade({event: value}, [])

    def wait_for(self, event: str) -> Any:
        """The value that some rank announced."""
        return self._trade({}, [event])[0]

    def happens(self, event: str, within: float = 0) -> bool:
        """Whether the event has been announced, or is within so many seconds."""
        deadline = Deadline(within)
        while True:
            self._control.send(("peek", event))
            if self._control.recv():
                return True
            if deadline.expired():
                return False
            time.sleep(0.005)

    def post(self, note: Any, failed: bool = False) -> None:
        """Hands the reporter something now, in case this rank never finishes."""
        self._control.send(("post", note, failed))

    def die(self) -> NoReturn:
        """Kills this rank, as part of the job."""
        self._control.send(("dying",))
        os.kill(os.getpid(), signal.SIGKILL)
        raise AssertionError("unreachable")

    def _trade(self, give: dict[Hashable, Any], take: list[Hashable]) -> list[Any]:
        self._control.send(("trade", give, take))
        values: list[Any] | None = self._control.recv()
        if values is None:
            raise Abandoned("another rank has failed or finished, and will not get here")
        return values


RankJob = Callable[[Rank], Any]


class Server:
    """One rank's connection to the reporter."""

    def __init__(self, invitation: wire.Invitation, rank: int, world: "Intracomm | None") -> None:
        self._rank = rank
        self._world = world
        # Bare descriptors stay open until the process is gone, which is after MPI has shut down.
        control, self._stacks, self._lifeline = (link.detach() for link in wire.connect(invitation, rank))
        self._control = Connection(control)
        os.register_at_fork(after_in_child=self._forget_lifeline)
        pid = os.getpid()
        wire.signal_on_input(self._lifeline, -pid if os.getpgrp() == pid else pid, signal.SIGKILL)
        faulthandler.register(_STACKS_SIGNAL, self._stacks)
        wire.signal_on_input(self._stacks, pid, _STACKS_SIGNAL)

    def _forget_lifeline(self) -> None:
        """A forked child that kept the lifeline open would hide this rank's death."""
        if self._lifeline >= 0:
            os.close(self._lifeline)
            self._lifeline = -1

    def serve(self, inherited: RankJob | None = None) -> int:
        """Runs jobs until told to finish. Returns the exit status that the reporter asks for."""
        faulthandler.enable(self._stacks)
        self._control.send((os.getpid(), launcher.mpi_files(os.getpid())))
        while True:
            order, *details = self._control.recv()
            if order == "finish":
                return int(details[0])
            pickled, size, name = details
            try:
                with self._communicator(size) as comm:
                    job = inherited or pickle.loads(pickled)
                    self._control.send(("done", job(Rank(self._control, self._rank, size, name, comm))))
            except Abandoned:
                self._control.send(("abandoned",))
            except BaseException:
                self._control.send(("raised", traceback.format_exc()))

    @contextmanager
    def _communicator(self, size: int) -> Iterator["Intracomm | None"]:
        if self._world is None:
            yield None
            return
        from mpi4py import MPI

        while len(_used_communicators) > _COMMUNICATORS_KEPT:
            if oldest := _used_communicators.popleft():  # unless its test has freed it
                oldest.Free()
        everyone = self._world.Get_group()
        members = everyone.Incl(range(size))
        comm = self._world.Create_group(members)
        members.Free()
        everyone.Free()
        _used_communicators.append(comm)
        real_world = MPI.COMM_WORLD
        if size == self._world.size:
            # Code that asks for COMM_WORLD must not meet what an earlier test left there either.
            _used_communicators.append(comm.Dup())
            vars(MPI)["COMM_WORLD"] = _used_communicators[-1]
        try:
            yield comm
        finally:
            vars(MPI)["COMM_WORLD"] = real_world


def start_mpi(size: int) -> "Intracomm":
    """A private communicator of all the `size` ranks that the launcher was to start."""
    from mpi4py import MPI

    if not MPI.Is_initialized():
        MPI.Init_thread()
    if MPI.COMM_WORLD.size != size:
        raise launcher.wrong_launcher(f"it started {size} processes, and MPI sees {MPI.COMM_WORLD.size}")
    world = MPI.COMM_WORLD.Dup()
    world.Barrier()
    # All ranks have mapped MPICH's file by now. Without its name it goes with them, however they end.
    launcher.remove({path for path in launcher.mpi_files(os.getpid()) if "mpich_shm_" in path})
    return world
