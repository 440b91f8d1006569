"""The other ranks of a group: a socket to each, for collective calls and for noticing that one has gone.

The kernel closes a killed rank's sockets. For a rank on another host, the relay holds the far end.

A notice names its topic and how many exchanges on that topic came before it. So it may be sent or read
twice, which is how a call that Ctrl-C has cut short is made good.
"""

import array
import contextlib
import errno
import json
import os
import select
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .._deadline import Deadline
from .._errors import Closed, PeerLost
from . import tuning
from .memory import MemoryHandle

NOTICE_BYTES = 64 * 1024
_GOODBYE = "goodbye"
_LOOK_ONLY = int(socket.MSG_PEEK | socket.MSG_CMSG_CLOEXEC)

_sockets: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()
_groups: "weakref.WeakSet[Peers]" = weakref.WeakSet()


def _disown_after_fork() -> None:
    """A child that kept a rank's sockets open would hide that rank's death."""
    for link in _sockets:
        link.close()
    for peers in _groups:
        peers.closed = "it belongs to the process that this one was forked from"


os.register_at_fork(after_in_child=_disown_after_fork)


def owned(link: socket.socket) -> socket.socket:
    """Make `link` non-blocking, and close it in any forked child."""
    _sockets.add(link)
    link.setblocking(False)
    return link


def readable(links: Iterable[socket.socket], seconds: float) -> set[int]:
    poller = select.poll()
    for descriptor in [link.fileno() for link in links]:
        if descriptor >= 0:
            poller.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(seconds * 1000)}


def nap(deadline: Deadline, longest: float = tuning.LIVENESS_SECONDS) -> float:
    remaining = deadline.remaining()
    return longest if remaining is None else min(remaining, longest)


def spin(missing: Callable[[], object], seconds: float) -> bool:
    """Whether nothing is missing within that time. A rank that needs this core gets it meanwhile."""
    end = time.monotonic() + seconds
    while missing():
        if time.monotonic() >= end:
            return False
        os.sched_yield()
    return True


def timed_out(label: str, deadline: Deadline, ranks: Iterable[int], to_do: str) -> TimeoutError:
    who = ", ".join(f"rank {rank}" for rank in sorted(ranks))
    return TimeoutError(f"{label} timed out after {deadline.timeout:g} s waiting for {who} to {to_do}")


class Notice(NamedTuple):
    content: Any
    handles: list[MemoryHandle]


class Peers:
    def __init__(self, links: dict[int, socket.socket], after_sending: Callable[[], None]) -> None:
        self.closed = ""  # or why
        self.died: set[int] = set()
        self.left: set[int] = set()
        self._ranks = sorted(links)
        self._next_roll_call = 0.0
        self._after_sending = after_sending
        self._lock = threading.RLock()  # guards the links, the sets of ranks and the dictionaries below
        self._links, self._listening = links, False
        self._turns: dict[str, int] = {}  # by topic, how many exchanges have ended
        # By topic and turn, for each exchange that has begun and not ended.
        self._inbox: dict[tuple[str, int], dict[int, Notice]] = {}
        self._untold: dict[tuple[str, int], set[int]] = {}
        _groups.add(self)

    def require_open(self, label: str) -> None:
        if self.closed:
            raise Closed(f"{label} cannot be used: {self.closed}")

    def listen(self) -> None:
        """Take in what has arrived, and bring `died` and `left` up to date."""
        with self._lock:
            if self._listening:  # in a signal handler: both reads could consume, and lose, a notice
                return
            try:
                self._listening = True
                ready = readable(list(self._links.values()), 0)
                for rank, link in list(self._links.items()) if ready else ():
                    if link.fileno() in ready:
                        self._read(rank, link)
            finally:
                self._listening = False

    def listen_now_and_then(self) -> None:
        if (now := time.monotonic()) >= self._next_roll_call:
            self._next_roll_call = now + tuning.LIVENESS_SECONDS
            self.listen()

    def _read(self, rank: int, link: socket.socket) -> None:
        while True:
            try:
                data, rights, _, _ = link.recvmsg(NOTICE_BYTES, socket.CMSG_SPACE(8), _LOOK_ONLY)
            except ConnectionResetError:  # reported once, ahead of the notices still queued
                continue
            except OSError as error:
                if error.errno == errno.EAGAIN or self.closed:
                    return
                raise
            handles = [MemoryHandle(each) for _, _, raw in rights for each in array.array("i", raw)]
            topic, turn, content = json.loads(data) if data else (_GOODBYE, 0, None)
            if topic == _GOODBYE:
                (self.left if data else self.died).add(rank)
                self._links.pop(rank, link).close()
                return
            if turn >= self._turns.get(topic, 0):
                self._inbox.setdefault((topic, turn), {})[rank] = Notice(content, handles)
            with contextlib.suppress(OSError):  # if it stays, it is read again
                link.recv(1)

    def loss(self, label: str, rank: int, to_do: str) -> PeerLost:
        """The error for needing `rank`, which has gone. If it left after another's death, that is the cause."""
        if rank in self.died:
            return PeerLost(f"{label} needs rank {rank} to {to_do}, but rank {rank} has died", rank)
        if self.died:
            cause = min(self.died)
            return PeerLost(f"{label}: rank {cause} has died, and rank {rank} left and cannot {to_do}", cause)
        return PeerLost(f"{label} needs rank {rank} to {to_do}, but rank {rank} has left", rank)

    def tell(self, topic: str, content: Any = None, handles: Sequence[MemoryHandle] = ()) -> bool:
        """Send this rank's part of an exchange to all who have not had it. False if some must be tried again."""
        key = topic, self._turns.get(topic, 0)
        data = json.dumps([*key, content]).encode()
        descriptors = array.array("i", [handle.descriptor for handle in handles])
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)] if handles else []
        with self._lock:
            untold = self._untold.setdefault(key, set(self._ranks))
            untold.intersection_update(self._links)
            for rank in sorted(untold):
                try:
                    self._links[rank].sendmsg([data], rights, socket.MSG_NOSIGNAL)
                except (ConnectionError, KeyError):
                    pass  # reading tells whether it died or left
                except OSError as error:
                    if error.errno in (errno.EAGAIN, errno.ETOOMANYREFS):
                        continue
                    if not self.closed:  # by a signal handler, just now
                        raise
                self._after_sending()
                untold.discard(rank)
            return not untold

    def exchange(
        self,
        label: str,
        topic: str,
        to_do: str,
        deadline: Deadline,
        content: Any = None,
        handles: Sequence[MemoryHandle] = (),
        *,
        among_survivors: bool = False,
        unless: Callable[[], object] = bool,
    ) -> dict[int, Notice]:
        """Give all ranks a notice and get one from each. After a timeout, the next call carries on.

        It stops waiting for the others once `unless()` is true.
        """
        key = topic, self._turns.get(topic, 0)
        while True:
            with self._lock:
                self.require_open(label)
                told = self.tell(topic, content, handles)
                self.listen()
                notices = self._inbox.get(key, {})
                missing = {rank for rank in self._ranks if rank not in notices}
                gone = sorted(missing & self.died) or sorted(missing & self.left)
                if gone and not among_survivors:
                    raise self.loss(label, gone[0], to_do)
                missing &= self._links.keys()
                self.require_open(label)
                if told and (not missing or unless()):
                    if not among_survivors:  # a segment is closed only once
                        self._turns[topic] = key[1] + 1
                    self._untold.pop(key, None)
                    return self._inbox.pop(key, {})
                links = list(self._links.values())
            if deadline.expired():
                raise timed_out(label, deadline, missing or self._untold[key], to_do)
            readable(links, nap(deadline))

    def close(self) -> None:
        if self.closed:
            return
        with self._lock:
            self.tell(_GOODBYE)
            self.closed = "its group is closed"
            while self._links:
                self._links.popitem()[1].close()
            self._inbox.clear()
        self._after_sending()
