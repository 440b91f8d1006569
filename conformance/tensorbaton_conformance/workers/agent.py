"""A worker's side: connects to the supervisor and runs the jobs that it sends."""

import atexit
import collections
import functools
import itertools
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Hashable
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, NoReturn

from . import channels, launcher, stacks
from .deadline import poll_until
from .tree import flush_output

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_UNLIKELY_TAG = 32749  # a probe that finds its message makes no progress
# A freed communicator's identity is used again, and with it whatever its test left unreceived. So they
# are kept, up to half of the 2,048 that MPICH can have.
_COMMUNICATORS_KEPT = 1000
_used_communicators: "collections.deque[Intracomm]" = collections.deque()
_sending = threading.RLock()  # any thread of a job may send on the control channel


class Abandoned(BaseException):
    """Ends a wait for ranks that will not come. It is a consequence, never the cause to report."""


class Rank:
    """What a job is given. Its waits go through the supervisor, not through the code under test."""

    def __init__(self, agent: "Agent", size: int, name: str, comm: "Intracomm | None") -> None:
        self.agent = agent
        self.rank = agent.rank
        self.size = size
        self.name = name  # the same on all ranks, and different for each job
        self.comm = comm  # None unless MPI started the ranks
        self._gathers = itertools.count()
        self._groups = itertools.count()

    def open_group(self, kind: Any, transport: str, **settings: Any) -> Any:
        """A new group of an implementation's `Group` class. Every rank makes the same calls."""
        if transport == "mpi":
            # A communicator of its own: what one group leaves unfinished must not reach the next.
            return kind.from_mpi(self.own_comm(), **settings)
        return kind.join(f"{self.name}-{next(self._groups)}", self.rank, self.size, **settings)

    def own_comm(self) -> "Intracomm":
        """Collective: a duplicate of `comm`, which is freed long after the job."""
        assert self.comm is not None
        _used_communicators.append(self.comm.Dup())
        return _used_communicators[-1]

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        return self.gather_at(next(self._gathers), value)

    def gather_at(self, turn: Hashable, value: Any = None) -> list[Any]:
        """The same, among the calls that name this turn."""
        return self._trade({(turn, self.rank): value}, [(turn, rank) for rank in range(self.size)])

    def meet(self) -> None:
        self.gather(None)

    def oversubscribed(self) -> bool:
        """Collective: whether on some host the ranks outnumber the cores that they may use."""
        by_host = collections.defaultdict(list)
        for host, cores in self.gather((socket.gethostname(), os.sched_getaffinity(0))):
            by_host[host].append(cores)
        return any(len(masks) > len(set().union(*masks)) for masks in by_host.values())

    def announce(self, event: str, value: Any = None) -> None:
        self._trade({event: value}, [])

    def wait_for(self, event: str) -> Any:
        """The value that some rank announced."""
        return self._trade({}, [event])[0]

    def happens(self, event: str, within: float = 0) -> bool:
        """Whether the event has been announced, or is within so many seconds."""
        return poll_until(lambda: self.agent.ask("peek", event), within)

    def post(self, note: Any, failed: bool = False) -> None:
        """Hands the supervisor something now, in case this rank never finishes."""
        self.agent.send("post", note, failed)

    def note(self, *note: Any) -> None:
        """Tells the job's attendant something."""
        self.agent.send("note", note)

    def ask(self, *note: Any) -> Any:
        """The same, and returns its answer."""
        return self.agent.ask("question", note)

    def say_doing(self, text: str) -> None:
        """Should this rank hang or die, its result has the last such text."""
        self.agent.send("doing", text)

    def die(self) -> NoReturn:
        """Kills this rank, as part of the job."""
        self.agent.send("dying")
        os.kill(os.getpid(), signal.SIGKILL)
        raise AssertionError("unreachable")

    def _trade(self, give: dict[Hashable, Any], take: list[Hashable]) -> list[Any]:
        values: list[Any] | None = self.agent.ask("trade", give, take)
        if values is None:
            raise Abandoned("another rank has failed or finished, and will not get here")
        return values


Job = Callable[[Rank], Any]
"""It travels as a pickle, and so does what it returns. One with `starts_mpi_itself` set is given no communicator."""


class Agent:
    """One worker's connection to the supervisor."""

    def __init__(self, address: channels.Address, rank: int, launched: int = 0) -> None:
        self.rank = rank
        self.launched = launched
        """How many ranks the launcher started, if one did."""
        self.keeps_mpi_going = False
        """Until the next job, waits give MPI turns: a send that has returned may still need them to arrive."""
        self._greeted = False
        self._pid = pid = os.getpid()
        # Bare descriptors stay open until the process is gone, which is after MPI has shut down.
        control, self._stacks, self._lifeline = channels.connect(address, rank)
        self._control = Connection(control)
        os.register_at_fork(after_in_child=self._forget_lifeline)
        # A launcher's rank has no reaper to end what it started.
        owner = -pid if launched and os.getpgrp() == pid else pid
        channels.signal_on_input(self._lifeline, owner, signal.SIGKILL)
        stacks.write_stacks_to(self._stacks)
        channels.signal_on_input(self._stacks, pid, stacks.STACKS_SIGNAL)

    def _forget_lifeline(self) -> None:
        """A forked child that kept the lifeline open would hide this worker's death."""
        if self._lifeline >= 0:
            os.close(self._lifeline)
            self._lifeline = -1

    def disown(self) -> None:
        """For a fork that becomes a worker of its own."""
        self._control.close()
        os.close(self._stacks)

    def send(self, *message: Any) -> None:
        if os.getpid() == self._pid:  # a copy that a job forked does not speak in the worker's place
            with _sending:
                self._control.send_bytes(pickle.dumps(message))

    def ask(self, *message: Any) -> Any:
        self.send(*message)
        return self._receive()

    def _receive(self) -> Any:
        pause = 0.001
        while self.keeps_mpi_going and not self._control.poll(pause):
            pause, mpi = min(2 * pause, 0.02), running_mpi()
            if mpi and (threading.active_count() == 1 or mpi.Query_thread() == mpi.THREAD_MULTIPLE):
                for _ in range(20):
                    mpi.COMM_WORLD.Iprobe(tag=_UNLIKELY_TAG)
        return self._control.recv()

    def serve(self) -> int:
        """Runs jobs until told to finish. Returns the exit status that the supervisor asks for."""
        while (status := self.serve_one()) is None:
            pass
        return status

    def serve_one(self) -> int | None:
        if not self._greeted:
            self._greeted = True
            self.send(self._pid, launcher.mpi_files(self._pid))
        order, *details = self._receive()
        self.keeps_mpi_going = False
        if order != "run":
            return int(details[0])
        pickled, size, name = details
        try:
            job = pickle.loads(pickled)
            in_mpi = self.launched and not hasattr(job, "starts_mpi_itself")
            value = job(Rank(self, size, name, self.new_communicator(size) if in_mpi else None))
            flush_output()
            self.send("done", value)
        except Abandoned:
            self.send("abandoned")
        except BaseException:
            self.send("raised", traceback.format_exc())
        if os.getpid() != self._pid:
            os._exit(0)
        return None

    def new_communicator(self, size: int) -> "Intracomm":
        """Collective: of the first `size` ranks. If MPI has not been started, it must be all of them."""
        world = start_mpi(self.launched)
        while len(_used_communicators) > _COMMUNICATORS_KEPT:
            if oldest := _used_communicators.popleft():  # unless its test has freed it
                oldest.Free()
        everyone = world.Get_group()
        members = everyone.Incl(range(size))
        _used_communicators.append(world.Create_group(members))
        members.Free()
        everyone.Free()
        return _used_communicators[-1]


Program = Callable[[Callable[[], Agent]], int]
"""What a new worker runs. It is given the way to connect, and returns its exit status."""


def serve(connect: Callable[[], Agent]) -> int:
    """The plain program."""
    return connect().serve()


def serve_and_exit(address: channels.Address) -> NoReturn:
    """A lone worker. Exit handlers run, but threads that its jobs started do not keep it alive."""
    status = Agent(address, 0).serve()
    atexit._run_exitfuncs()
    flush_output()
    os._exit(status)


@functools.cache
def start_mpi(size: int) -> "Intracomm":
    """A private communicator of all the `size` ranks that the launcher was to start."""
    was_imported = "mpi4py.MPI" in sys.modules
    from mpi4py import MPI

    left_to_the_program = not MPI.Is_initialized()
    if left_to_the_program:
        MPI.Init_thread()
    if left_to_the_program or not was_imported:
        _excuse_one_init(MPI, hide=left_to_the_program)
    check_world(size)
    world = MPI.COMM_WORLD.Dup()
    world.Barrier()
    unlink_mpi_files()
    return world


def _excuse_one_init(mpi: Any, hide: bool) -> None:
    """A program that starts MPI itself would now do so a second time, which aborts."""
    real = {name: getattr(mpi, name) for name in ("Init", "Init_thread", "Is_initialized")}

    def init_thread(required: int = 0) -> int:
        vars(mpi).update(real)
        return int(mpi.Query_thread())

    def init() -> None:
        init_thread()

    vars(mpi).update(Init=init, Init_thread=init_thread)
    if hide:
        mpi.Is_initialized = lambda: False


def running_mpi() -> Any:
    """mpi4py's MPI if it can be called, else `None`."""
    mpi: Any = sys.modules.get("mpi4py.MPI")
    started = mpi and (mpi.Is_initialized() or start_mpi.cache_info().currsize)
    return mpi if started and not mpi.Is_finalized() else None


def check_world(size: int) -> None:
    if (seen := sys.modules["mpi4py.MPI"].COMM_WORLD.size) != size:
        raise launcher.wrong_launcher(f"it started {size} processes, and MPI sees {seen}")


def unlink_mpi_files() -> None:
    """Once all ranks have mapped MPICH's file. Without its name it goes with them, however they end."""
    launcher.remove({path for path in launcher.mpi_files(os.getpid()) if "mpich_shm_" in path})
