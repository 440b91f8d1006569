"""The three sockets between the supervising process and each worker.

Two of them work through signals that the kernel raises, so they need no thread in the worker, and work on any
host, inside a blocking MPI call, and while native code holds the GIL.
"""

import fcntl
import hashlib
import os
import secrets
import select
import socket
import struct
from dataclasses import dataclass
from enum import IntEnum
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

import psutil

_GREETING = struct.Struct("!IB")  # rank, channel
_PEER = struct.Struct("iII")  # process, user, group
_PATIENCE = 30  # seconds for a message that has begun to arrive, or that the other side is waiting for
_REFUSED = (OSError, EOFError, AuthenticationError, AssertionError, struct.error)


class Channel(IntEnum):
    CONTROL = 0  # pickled messages, both ways
    STACKS = 1  # a byte makes the worker write where its threads are; so does a crash
    LIFELINE = 2  # carries nothing: closed by the supervisor it kills the worker, whose own end closes it


@dataclass(frozen=True)
class Address:
    """Messages are pickles, so each side first proves that it has the key, which is never sent."""

    places: list[Any]
    key: bytes

    @staticmethod
    def agreed_by(identity: str) -> "Address":
        """For processes on one host that cannot hand each other a key. Only their user id keeps strangers out."""
        digest = hashlib.sha256(f"{os.geteuid()} {identity}".encode())
        return Address([f"\0tensorbaton-{digest.hexdigest()[:16]}"], digest.digest())


class Listener:
    """Open only until every worker has connected."""

    def __init__(self, one_host: bool = True, agreed: Address | None = None) -> None:
        places: list[Any]
        if one_host:
            self.socket = socket.socket(socket.AF_UNIX)
            places = agreed.places if agreed else [f"\0tensorbaton-{secrets.token_hex(8)}"]
            self.socket.bind(places[0])
        else:
            self.socket = socket.socket()
            self.socket.bind(("", 0))
            interfaces = psutil.net_if_addrs().values()
            hosts = [each.address for found in interfaces for each in found if each.family == socket.AF_INET]
            places = [(host, self.socket.getsockname()[1]) for host in hosts]
        self.socket.listen(socket.SOMAXCONN)
        self.address = agreed or Address(places, secrets.token_bytes(32))

    def __getstate__(self) -> tuple[int, Address]:
        """For a child that inherits the descriptor."""
        return self.socket.fileno(), self.address

    def __setstate__(self, state: tuple[int, Address]) -> None:
        self.socket, self.address = socket.socket(fileno=state[0]), state[1]

    def accept(self) -> tuple[int, Channel, socket.socket] | None:
        """`None` for a stranger. A worker that freezes in mid-message cannot hold the socket for ever."""
        link, _ = self.socket.accept()
        try:
            with _for_handshake(link) as connection:
                rank, channel = _GREETING.unpack(connection.recv_bytes(_GREETING.size))
                answer_challenge(connection, self.address.key)
                deliver_challenge(connection, self.address.key)
        except _REFUSED:
            link.close()
            return None
        return rank, Channel(channel), link


def connect(address: Address, rank: int) -> list[int]:
    """A worker's descriptors, by channel, to the first place that has the key."""
    errors = []
    for place in address.places:
        try:
            return [_connect(place, address.key, rank, channel) for channel in Channel]
        except _REFUSED as error:
            errors.append(f"{place}: {error}")
    raise ConnectionError(f"rank {rank} cannot reach the host of rank 0 ({'; '.join(errors)})")


def _connect(place: Any, key: bytes, rank: int, channel: Channel) -> int:
    with socket.socket(socket.AF_UNIX if isinstance(place, str) else socket.AF_INET) as link:
        link.settimeout(5)
        link.connect(place)
        with _for_handshake(link) as connection:
            connection.send_bytes(_GREETING.pack(rank, channel))
            deliver_challenge(connection, key)
            answer_challenge(connection, key)
        _limit_waits(link, 0)
        return link.detach()


def _for_handshake(link: socket.socket) -> Connection:
    link.setblocking(True)
    _limit_waits(link, _PATIENCE)
    if link.family == socket.AF_INET:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    elif _PEER.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size))[1] != os.geteuid():
        raise AuthenticationError("the other side belongs to another user")
    return Connection(os.dup(link.fileno()))


def _limit_waits(link: socket.socket, seconds: int) -> None:
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        link.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", seconds, 0))


def is_local(link: socket.socket) -> bool:
    return link.family == socket.AF_UNIX or bool(link.getpeername()[0] == link.getsockname()[0])


def readable(sources: list[Any], within: float | None) -> bool:
    poller = select.poll()
    for source in sources:
        poller.register(source, select.POLLIN)
    return bool(poller.poll(None if within is None else within * 1000))


def signal_on_input(descriptor: int, owner: int, number: int) -> None:
    """Has the kernel signal `owner` (a group, if negative) when data or end-of-file arrives."""
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, owner)
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, number)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)
