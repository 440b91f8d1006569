"""How the ranks on one host find each other: each listens on an abstract Unix socket, which is not a file.

Such a socket has no permissions, so both ends ask the kernel which user is at the other.
"""

import contextlib
import errno
import hashlib
import os
import socket
import struct

from .._deadline import Deadline
from .peers import nap, owned, readable, timed_out

_HELLO = struct.Struct("qq")  # rank, size
_CREDENTIALS = struct.Struct("iII")  # process, user, group
_RETRY_SECONDS = 0.005
_SPREAD_SECONDS = 1.0  # how long a rank that has seen a disagreement stays, so that the others see it too


def address(name: str, rank: int) -> str:
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"\0tensorbaton/{os.geteuid()}/{digest}/{rank}"


def _new_socket() -> socket.socket:
    return owned(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))


class _Meeting:
    def __init__(self, name: str, rank: int, size: int, others: set[int]) -> None:
        self.name, self.rank, self.size, self.others = name, rank, size, others
        self.links: dict[int, socket.socket] = {}
        self.sizes = {rank: size}  # of every rank ever met
        self.unanswered: dict[socket.socket, int | None] = {}  # with the rank, if this end called

    def call_lower_ranks(self) -> None:
        for other in self.others - self.links.keys() - set(self.unanswered.values()):
            if other < self.rank:
                link = _new_socket()
                if link.connect_ex(address(self.name, other)):
                    link.close()
                else:
                    self.greet(link, other)

    def greet(self, link: socket.socket, other: int | None) -> None:
        credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(credentials)[1] != os.geteuid():
            link.close()
            return
        self.unanswered[link] = other
        with contextlib.suppress(ConnectionError):
            link.send(_HELLO.pack(self.rank, self.size), socket.MSG_NOSIGNAL)

    def hear(self, link: socket.socket) -> None:
        hello = b""
        with contextlib.suppress(ConnectionError):
            hello = link.recv(_HELLO.size)
        del self.unanswered[link]
        if len(hello) != _HELLO.size:
            link.close()
            return
        other, size = _HELLO.unpack(hello)
        self.sizes[other] = size
        if other in self.links:  # it gave up, and is trying again
            self.links[other].close()
        self.links[other] = link

    def give_up(self) -> None:
        for link in (*self.links.values(), *self.unanswered):
            link.close()

    def step(self, listener: socket.socket, seconds: float) -> None:
        self.call_lower_ranks()
        ready = readable([listener, *self.unanswered], seconds)
        for link in [link for link in self.unanswered if link.fileno() in ready]:
            self.hear(link)
        with contextlib.suppress(BlockingIOError):
            while True:
                self.greet(owned(listener.accept()[0]), None)
        for other, link in list(self.links.items()):
            with contextlib.suppress(BlockingIOError):
                with contextlib.suppress(ConnectionError):
                    if link.recv(1, socket.MSG_PEEK):
                        continue
                self.links.pop(other).close()  # it gave up or died, and may be started again


def meet(
    label: str, name: str, rank: int, size: int, others: set[int], deadline: Deadline
) -> dict[int, socket.socket]:
    """A connected socket for each of `others`."""
    meeting = _Meeting(name, rank, size, others)
    with _new_socket() as listener, contextlib.ExitStack() as on_failure:
        on_failure.callback(meeting.give_up)
        try:
            listener.bind(address(name, rank))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise ValueError(f"{label}: another process is already joining as rank {rank}") from None
            raise
        listener.listen(socket.SOMAXCONN)
        agreed = True
        while others - (meeting.links if agreed else meeting.sizes).keys():
            meeting.step(listener, nap(deadline, _RETRY_SECONDS))
            if agreed and len(set(meeting.sizes.values())) > 1:
                agreed, deadline = False, Deadline(nap(deadline, _SPREAD_SECONDS))
            if deadline.expired():
                break
        if not agreed:
            sides = ", ".join(f"rank {other} has {each}" for other, each in sorted(meeting.sizes.items()))
            raise ValueError(f"{label}: the ranks disagree on the group's size ({sides})")
        if missing := others - meeting.links.keys():
            raise timed_out(label, deadline, missing - meeting.sizes.keys() or missing, "join")
        on_failure.pop_all()
    for link in meeting.unanswered:
        link.close()
    return meeting.links
