"""A group of ranks: forming it, and agreeing on its segments."""

import contextlib
import os
import threading
import weakref
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import DTypeLike

from .. import _cuda
from .._deadline import Deadline, checked_timeout
from .._device import CPU, Device
from .._scopes import placement
from . import mpi_calls
from .barrier import Barrier
from .board import LEFT, Board
from .edges import Edges
from .gpu_segment import GpuSegment
from .launchers import launcher
from .memory import MemoryHandle
from .peers import Notice, Peers
from .plan import Plan, disagreement, whole_number
from .relay import Relay
from .rendezvous import meet
from .segment import Segment
from .topology import Topology

DEFAULT_TIMEOUT = 300


@dataclass
class _Offer:
    """This rank's side of an `add_segment` that the others have not yet answered."""

    content: dict[str, Any]
    own: Board | None = None
    handles: list[MemoryHandle] = field(default_factory=list)
    mirrors: dict[int, Board] = field(default_factory=dict)


class Group:
    """The processes that exchange segments. `launch`, `from_env`, `join` or `from_mpi` makes one.

    It is a context manager that closes itself. A forked child cannot use its parent's group. In every call that
    waits, a `timeout` of `None` means the group's, and `math.inf` means no limit.

    Attributes:
        rank: This process's number, from 0.
        size: The number of ranks.
        transport: "shm" or "mpi".
        timeout: The default limit of each wait, in seconds.
    """

    def __init__(
        self,
        rank: int,
        size: int,
        transport: str,
        timeout: float | None,
        peers: Peers,
        relay: Relay | None,
        barrier: Barrier | None,
    ) -> None:
        self.rank, self.size, self.transport, self.timeout = rank, size, transport, timeout
        self._label = f"rank {rank} of {size}"
        self._peers, self._relay, self._barrier = peers, relay, barrier
        self._segments: dict[int, Segment] = {}
        self._adding = threading.Lock()  # guards the two below
        self._serial = 0  # counts segments as all ranks do, whatever their numbers
        self._offer: _Offer | None = None
        weakref.finalize(self, peers.close)

    def __repr__(self) -> str:
        return f"<group on {self.transport}, {self._label}>"

    @classmethod
    def join(cls, name: str, rank: int, size: int, timeout: float | None = DEFAULT_TIMEOUT) -> Self:
        """Wait for the `size` processes that give the same `name`, and join them as number `rank`.

        They must belong to one user, and share a network namespace. The transport is "shm".

        Raises:
            TimeoutError: Some had not come after `timeout` seconds, which also becomes the group's.
        """
        if not isinstance(name, str):
            raise TypeError(f"a group's name is a string, not {name!r}")
        if not name:
            raise ValueError("a group's name cannot be empty")
        rank, size = whole_number(rank, "rank"), whole_number(size, "a group's size", least=1)
        if rank >= size:
            raise ValueError(f"a group of {size} has no rank {rank}")
        label = f"rank {rank} of group {name!r}"
        return cls._form(label, name, rank, size, set(), None, Deadline(timeout), "shm")

    @classmethod
    def from_mpi(cls, comm: Any = None, timeout: float | None = DEFAULT_TIMEOUT) -> Self:
        """Make a group of the ranks of the mpi4py communicator `comm`, by default all. Each of them calls this.

        Those that share a host share memory. The transport is "mpi", and needs `tensorbaton[mpi]`.

        Raises:
            TimeoutError: Some had not come after `timeout` seconds. It cannot tell which.
        """
        deadline, label = Deadline(timeout), "Group.from_mpi"
        comm = mpi_calls.duplicate(label, mpi_calls.world() if comm is None else comm, deadline)
        rank, size = comm.rank, comm.size
        hosts, names = zip(
            *mpi_calls.gather(label, comm, (mpi_calls.host(), unique_name()), deadline, "join"), strict=True
        )
        remote = {other for other in range(size) if hosts[other] != hosts[rank]}
        if not remote:
            comm.Free()
        return cls._form(label, names[0], rank, size, remote, comm, deadline, "mpi")

    @classmethod
    def from_env(cls, timeout: float | None = DEFAULT_TIMEOUT) -> Self:
        """Make a group of the tasks that mpirun, srun or torchrun started, each of which calls this.

        With no launcher, the group has only this process. A lone task of srun or torchrun, such as the shell of `srun
        --pty`, counts as no launcher. The transport is "mpi" under mpirun or on several hosts, and otherwise "shm".
        `timeout` is as for `join`.

        Raises:
            RuntimeError: A torchrun job spans hosts, which segments cross only through MPI.
        """
        given = launcher()
        if given is None:
            return cls.join(unique_name(), 0, 1, timeout)
        if given.job is None:
            return cls.from_mpi(timeout=timeout)
        return cls.join(given.job, given.rank, given.size, timeout)

    @classmethod
    def _form(
        cls,
        label: str,
        name: str,
        rank: int,
        size: int,
        remote: set[int],
        comm: Any,
        deadline: Deadline,
        transport: str,
    ) -> Self:
        with contextlib.ExitStack() as on_failure:
            relay = Relay(comm, remote, deadline.timeout) if remote else None
            links = dict(relay.links) if relay else {}
            wake_relay = relay.bell.ring if relay else lambda: None
            on_failure.callback(wake_relay)
            for link in links.values():
                on_failure.enter_context(link)
            links |= meet(label, name, rank, size, set(range(size)) - remote - {rank}, deadline)
            peers = Peers(links, wake_relay)
            on_failure.callback(peers.close)
            # Once all have stopped listening, the name is free for another group.
            handles = [] if rank or remote else [Barrier.memory(size)]
            notices = peers.exchange(label, "join", "join", deadline, handles=handles)
            if not (remote or (handles := handles or notices[0].handles)):
                raise OSError(f"{label} has too many open files to receive the group's memory")
            barrier = None if remote else Barrier(handles[0], rank, peers)
            on_failure.pop_all()
        return cls(rank, size, transport, deadline.timeout, peers, relay, barrier)

    def _deadline(self, timeout: float | None) -> Deadline:
        self._peers.require_open(self._label)
        return Deadline(self.timeout if timeout is None else timeout)

    def barrier(self, timeout: float | None = None) -> None:
        """Wait for all ranks. Whatever they pushed before it has arrived after it.

        Raises:
            TimeoutError: `timeout` seconds have passed. The next call carries on with the same barrier.
            PeerLost: A rank has died or left.
        """
        if barrier := self._barrier:
            self._peers.require_open(self._label)
            barrier.wait(self._label, self.timeout if timeout is None else checked_timeout(timeout))
        else:  # through the relay, behind the messages
            self._peers.exchange(self._label, "barrier", "reach the barrier", self._deadline(timeout))

    def add_segment(
        self,
        number: int,
        size: int,
        dtype: DTypeLike = "float32",
        topology: Topology = "all",
        reduce: str = "avg_all",
        sync: str = "notify_ack",
        *,
        device: Device | str | None = None,
        name: str | None = None,
        timeout: float | None = None,
    ) -> Segment:
        """Add a segment. Every rank adds the same segments in the same order, with the same arguments.

        Args:
            number: Tells it from the group's other open segments.
            size: The most elements in a message.
            dtype: "float32", "float64", "float16" or "bfloat16". A 16-bit segment still adds in float32.
            topology: Whom rank r of n sends to. "all" is all others, "self" nobody, and "ring" r + 1. "chord" is r +
                n/2, r + n/4 and so on. "halton" is r + floor(n * h) for d = floor(log2 n) terms h in a row of the
                sequence 1/2, 1/4, 3/4, 1/8, 5/8 and so on, from term number 2**(d - 1), counting from 1. "random" is
                the successor on a random cycle, and each other rank with probability 0.4, the same in every run. With
                "parameter_server", rank 0 sends to all others and they to it. A list of ranks is this rank's own
                choice. A list of lists, or a dict of lists, gives every rank's. Ranks are taken modulo n, and repeats
                and the sender itself are dropped.
            reduce: "avg_all" is the weighted mean of the messages and this rank's last store, if there is one.
                "avg_received" is that of the messages alone, and "sum_received" their weighted sum.
            sync: "notify_ack", "notify" or "none": who waits for whom.
            device: Where the buffers lie. By default, where the device scope says.
            name: What errors call it, within the current name scope.
            timeout: Seconds to wait for the other ranks.

        Raises:
            ValueError: The ranks' arguments differ. Each rank's message lists the differences.
            MemoryError: A rank lacks the memory, by the host's count or its cgroup's. All ranks raise it.
            TimeoutError: A rank did not come in time. Repeating the call resumes it.
            PeerLost: A rank has died or left.
        """
        deadline = self._deadline(timeout)
        name, device = placement(name, device, "segment")
        plan = Plan(self.rank, self.size, number, size, dtype, topology, reduce, sync, device)
        label = f"segment {plan.number} ({name!r} on {device}) of rank {self.rank}"
        if device != CPU:
            _cuda.gpu(device, label)
        with self._adding:
            if plan.number in self._segments:
                raise ValueError(f"{label}: that number is already in use")
            offer = self._offer = self._offer or self._make_offer(plan)
            notices = self._peers.exchange(label, "add", "add it", deadline, offer.content, offer.handles)
            self._offer, self._serial = None, self._serial + 1
            try:
                edges = self._connect(label, plan, offer, notices)
            except BaseException:
                self._withdraw(offer)
                raise
            kind = Segment if device == CPU else GpuSegment
            segment = self._segments[plan.number] = kind(
                name, plan, edges, lambda: self._segments.pop(plan.number, None)
            )
            return segment

    def _make_offer(self, plan: Plan) -> _Offer:
        offer = _Offer({"terms": plan.terms, "send_to": plan.send_to, "failure": None})
        try:
            offer.own, offer.handles = Board.create(plan)
            offer.content["deed"] = offer.own.buffers.deed
            if self._relay:  # before the offer goes out, so that no message can come too early
                offer.mirrors = self._relay.connect(self._serial, plan, offer.own)
        except (MemoryError, OSError) as error:
            offer.content["failure"] = [getattr(error, "errno", None), str(error)]
        return offer

    def _connect(self, label: str, plan: Plan, offer: _Offer, notices: dict[int, Notice]) -> Edges:
        offers = {rank: notice.content for rank, notice in notices.items()} | {self.rank: offer.content}
        if differences := disagreement({rank: each["terms"] for rank, each in offers.items()}):
            raise ValueError(f"{label}: the ranks disagree on {differences}")
        if (offer.content["terms"], offer.content["send_to"]) != (plan.terms, plan.send_to):
            raise ValueError(f"{label}: the ranks disagree, as they answered an earlier call that timed out")
        for rank, each in sorted(offers.items()):
            if each["failure"]:
                code, reason = each["failure"]
                message = f"{label}: rank {rank} cannot allocate its buffers: {reason}"
                raise MemoryError(message) if code is None else OSError(code, message)
        assert offer.own is not None
        receive_from = [rank for rank in sorted(offers) if self.rank in offers[rank]["send_to"]]
        attached = {
            rank: Board.attach(
                plan, rank, len(offers[rank]["send_to"]), notices[rank].handles, offers[rank]["deed"]
            )
            for rank in {*receive_from, *plan.send_to} - offer.mirrors.keys()
        }
        for rank in attached.keys() & receive_from:
            if not attached[rank].words[LEFT]:
                attached[rank].buffers.open()
        peers, timeout = self._peers, self.timeout
        return Edges(
            label, self._serial, plan, peers, timeout, offer.own, attached, offer.mirrors, receive_from
        )

    def _withdraw(self, offer: _Offer) -> None:
        """If the failure is this rank's alone, the others must not wait for it."""
        if offer.own:
            offer.own.announce(LEFT, 1, list(offer.mirrors.values()))
        self._peers.tell(f"close {self._serial}")

    def close(self, timeout: float | None = None) -> None:
        """Leave the group and its segments, without waiting for other ranks to do so.

        What this rank has pushed is still delivered. Across hosts or on a GPU, that may take up to `timeout` seconds.
        """
        if not self._peers.closed:
            deadline = self._deadline(timeout)
            segments = list(self._segments.values())
            self._leave()
            if self._relay:
                self._relay.finish(deadline.timeout)
            for segment in segments:
                segment._deliver(deadline)

    def _leave(self) -> None:
        for segment in list(self._segments.values()):
            segment._leave()
        self._offer = self._barrier = None
        self._peers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._leave()


def unique_name() -> str:
    return os.urandom(16).hex()
