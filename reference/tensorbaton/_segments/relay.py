"""The thread that stands in for ranks on other hosts.

For each of them it reads this rank's boards and sends what is new, straight from the buffers, and writes what
arrives onto a mirror of that rank's board. It has to be a thread, because MPI moves data only while someone
is calling it. Each pair of ranks has one ordered stream, so a barrier never overtakes an earlier push.
"""

import atexit
import contextlib
import functools
import os
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._bell import Bell
from . import mpi_calls, tuning
from .board import BLAME, CLOSING, LATEST, LEFT, Board
from .memory import Array
from .peers import NOTICE_BYTES, owned
from .plan import Plan

_MESSAGE, _STATE, _NOTICE, _END = range(4)
_HEADER_WORDS = 8  # kind, payload bytes, and up to six fields

# Yields the MPI request it waits for, or None to wait for the bell.
_Task: TypeAlias = Iterator[Any]

_running: set["Relay"] = set()


@dataclass
class _Route:
    """One segment, between this rank and one on another host."""

    plan: Plan
    own: Board
    mirror: Board
    version_sent: int = 0
    state_sent: tuple[int, ...] = (0, 0, 0, 0)


class _Stream:
    def __init__(self, comm: Any, rank: int, bell: Bell) -> None:
        self._comm, self._rank, self._bell = comm, rank, bell
        self.near_end, self.far_end = map(owned, socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.routes: dict[int, _Route] = {}  # by the segment's serial number
        self.ending = False
        self.transfers = 0

    def _transfer(self, start: Any, payload: Array) -> _Task:
        data, step = payload.view(np.uint8), tuning.PIECE_BYTES
        self.transfers += 1
        yield from [start(data[at : at + step], self._rank, 0) for at in range(0, len(data), step)]
        self.transfers -= 1

    def _send(self, kind: int, *fields: int, payload: Array | None = None) -> _Task:
        header = np.zeros(_HEADER_WORDS, np.int64)
        header[: 2 + len(fields)] = kind, 0 if payload is None else payload.nbytes, *fields
        request = self._comm.Isend(header, self._rank, 0)
        if payload is not None:
            yield from self._transfer(self._comm.Isend, payload)
        yield request

    def _notices(self) -> list[bytes]:
        notices = []
        with contextlib.suppress(BlockingIOError):
            while not self.ending:
                with contextlib.suppress(ConnectionResetError):  # reported once, ahead of what is queued
                    if notice := self.far_end.recv(NOTICE_BYTES):
                        notices.append(notice)
                    else:
                        self.ending = True
        return notices

    def _send_news(self, serial: int, route: _Route) -> _Task:
        own, mirror, plan = route.own, route.mirror, route.plan
        # Read first and sent last, so that no message arrives after the news that its sender has left.
        left, closing = own.words[LEFT], own.words[CLOSING]
        state = (own.used[self._rank] if plan.acknowledged else 0, own.words[BLAME], left, closing)
        latest = own.words[LATEST] if self._rank in plan.send_to else 0
        while route.version_sent < latest:
            route.version_sent, slot = mirror.take(own, route.version_sent)
            fields = serial, route.version_sent, own.rounds[slot], own.offsets[slot], own.counts[slot]
            weight = int(np.float64(own.weights[slot]).view(np.int64))
            payload = own.buffers.outgoing(slot, own.counts[slot])
            yield from self._send(_MESSAGE, *fields, weight, payload=payload)
            if not plan.acknowledged:
                mirror.release(own, route.version_sent)
        if state != route.state_sent:
            route.state_sent = state
            yield from self._send(_STATE, serial, *state)
        if left:
            self.routes.pop(serial, None)

    def sending(self) -> _Task:
        while True:
            notices, ending = self._notices(), self.ending
            idle = not notices
            for serial, route in self.routes.copy().items():
                for request in self._send_news(serial, route):
                    idle = False
                    yield request
            for notice in notices:
                yield from self._send(_NOTICE, payload=np.frombuffer(notice, np.uint8))
            if ending:
                yield from self._send(_END)
                return
            if idle:
                yield None

    def receiving(self) -> _Task:
        header = np.zeros(_HEADER_WORDS, np.int64)
        while True:
            yield self._comm.Irecv(header, self._rank, 0)
            kind, nbytes, serial, *fields = header.tolist()
            route = self.routes.get(serial)
            if kind == _END:
                self.ending = True
                self.far_end.shutdown(socket.SHUT_WR)
                self._bell.ring()
                return
            if kind == _MESSAGE and route:
                version, round_, offset, count, _ = fields
                weight = float(header[-1:].view(np.float64)[0])
                slot = route.mirror.free_slot([route.own])
                payload = route.mirror.buffers.incoming(slot, count)
                yield from self._transfer(self._comm.Irecv, payload)
                route.mirror.buffers.arrived(slot, payload)
                route.mirror.publish(slot, version, round_, offset, count, weight, [route.own])
            elif kind == _STATE and route:
                if route.plan.acknowledged:
                    route.mirror.release(route.own, fields[0])
                route.mirror.words[BLAME], route.mirror.words[CLOSING] = fields[1], fields[3]
                route.mirror.announce(LEFT, fields[2], [route.own])
            else:  # a notice, or something for a segment that this rank has left
                payload = np.empty(nbytes, np.uint8)
                yield from self._transfer(self._comm.Irecv, payload)
                if kind == _NOTICE:
                    with contextlib.suppress(ConnectionError):
                        self.far_end.send(payload.data, socket.MSG_NOSIGNAL)


class Relay:
    def __init__(self, comm: Any, ranks: set[int], timeout: float | None) -> None:
        mpi = mpi_calls.library()
        if mpi.Query_thread() != mpi.THREAD_MULTIPLE:
            raise RuntimeError(
                "a group that spans hosts calls MPI from a thread of its own, and needs MPI_THREAD_MULTIPLE: "
                "leave mpi4py.rc.thread_level and MPI4PY_RC_THREAD_LEVEL at their default, 'multiple'"
            )
        self.bell = Bell.private()
        self._comm, self.timeout_at_exit = comm, timeout
        self._streams = {rank: _Stream(comm, rank, self.bell) for rank in ranks}
        self.links = {rank: stream.near_end for rank, stream in self._streams.items()}
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="tensorbaton-relay", daemon=True)
        _finish_before_mpi_does()
        _running.add(self)
        self._thread.start()

    def connect(self, serial: int, plan: Plan, own: Board) -> dict[int, Board]:
        """Begin to relay a segment, until `own` says that this rank has left it. Returns the mirrors."""
        mirrors = {rank: Board.mirror(plan, rank, self.bell) for rank in self._streams}
        for rank, mirror in mirrors.items():
            self._streams[rank].routes[serial] = _Route(plan, own, mirror)
        return mirrors

    def finish(self, timeout: float | None) -> None:
        """Deliver what has been pushed, and end. This needs the other ranks' relays, not the ranks."""
        for link in self.links.values():
            with contextlib.suppress(OSError):  # the group may have closed it
                link.shutdown(socket.SHUT_RDWR)
        self.bell.ring()
        try:
            self._thread.join(timeout)
            late = self._thread.is_alive()
        finally:
            self._stopped = True
            self._thread.join()
        if late:
            raise TimeoutError(f"ranks on other hosts did not take the last messages in {timeout:g} s")

    def _run(self) -> None:
        streams = list(self._streams.values())
        tasks: dict[_Task, Any] = {
            task: None for each in streams for task in (each.sending(), each.receiving())
        }
        rang, last_event = True, time.monotonic()
        try:
            while tasks and not self._stopped:
                ready = [
                    task for task, request in tasks.items() if (rang if request is None else request.Test())
                ]
                for task in ready:
                    try:
                        tasks[task] = next(task)
                    except StopIteration:
                        del tasks[task]
                if ready:
                    last_event = time.monotonic()
                rang = self._pause(time.monotonic() - last_event, any(each.transfers for each in streams))
            if not tasks:
                self._comm.Free()
        finally:
            if tasks:
                mpi_calls.abandon(tasks)
            for stream in streams:
                stream.far_end.close()
                stream.routes.clear()
            _running.discard(self)

    def _pause(self, idle_seconds: float, transferring: bool) -> bool:
        if idle_seconds < (tuning.RELAY_TRANSFER_SPIN_SECONDS if transferring else tuning.RELAY_SPIN_SECONDS):
            os.sched_yield()
            return self.bell.rang()
        return self.bell.wait(min(idle_seconds * tuning.RELAY_NAP_SHARE, tuning.RELAY_LONGEST_NAP_SECONDS))


@functools.cache
def _finish_before_mpi_does() -> None:
    def finish_all(*_: object) -> None:
        for relay in _running.copy():
            relay.finish(relay.timeout_at_exit)

    mpi = mpi_calls.library()
    atexit.register(finish_all)
    # An explicit MPI.Finalize() begins by deleting the attributes of COMM_SELF.
    mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=finish_all), None)
    os.register_at_fork(after_in_child=_running.clear)
