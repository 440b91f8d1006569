"""The three sockets between the reporter and each rank.

Two of them work through signals that the kernel raises, so they need no thread in the rank, and work on any
host, inside a blocking MPI call, and while native code holds the GIL.
"""

import fcntl
import hmac
import os
import secrets
import socket
import struct
from dataclasses import dataclass
from enum import IntEnum
from multiprocessing.connection import Connection
from typing import Any

import psutil

_GREETING = struct.Struct("!16sIB")  # password, rank, channel
_PATIENCE = 30  # seconds for a message that has begun to arrive, or that the other side is waiting for


class Channel(IntEnum):
    CONTROL = 0  # pickled messages, both ways
    STACKS = 1  # a byte from the reporter makes the rank write where its threads are; so does a crash
    LIFELINE = 2  # carries nothing: closed by the reporter it kills the rank, and a rank's end closes it


@dataclass(frozen=True)
class Invitation:
    """Where the reporter listens. Messages are pickles, so each side first proves who it is."""

    addresses: list[Any]
    password: str
    answer: str


class Door:
    """The reporter's listening socket, open only until every rank has connected."""

    def __init__(self, one_host: bool) -> None:
        addresses: list[Any]
        if one_host:
            self.socket = socket.socket(socket.AF_UNIX)
            addresses = [f"\0tensorbaton-ranks-{secrets.token_hex(8)}"]
            self.socket.bind(addresses[0])
        else:
            self.socket = socket.socket()
            self.socket.bind(("", 0))
            interfaces = psutil.net_if_addrs().values()
            hosts = [each.address for found in interfaces for each in found if each.family == socket.AF_INET]
            addresses = [(host, self.socket.getsockname()[1]) for host in hosts]
        self.socket.listen(socket.SOMAXCONN)
        self.invitation = Invitation(addresses, secrets.token_hex(8), secrets.token_hex(8))

    def admit(self) -> tuple[int, Channel, socket.socket] | None:
        """Accepts one connection. Returns None for a stranger."""
        guest, _ = self.socket.accept()
        try:
            guest.settimeout(_PATIENCE)
            password, rank, channel = _GREETING.unpack(guest.recv(_GREETING.size, socket.MSG_WAITALL))
            if hmac.compare_digest(password, self.invitation.password.encode()):
                guest.sendall(self.invitation.answer.encode())
                return rank, Channel(channel), _blocking(guest)
        except (OSError, struct.error):
            pass
        guest.close()
        return None


def connect(invitation: Invitation, rank: int) -> list[socket.socket]:
    """A rank's sockets, by channel, to the first of the reporter's addresses that answers."""
    errors = []
    for address in invitation.addresses:
        try:
            return [_knock(address, invitation, rank, channel) for channel in Channel]
        except OSError as error:
            errors.append(f"{address}: {error}")
    raise ConnectionError(f"rank {rank} cannot reach the host of rank 0 ({'; '.join(errors)})")


def _knock(address: Any, invitation: Invitation, rank: int, channel: Channel) -> socket.socket:
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as link:
        link.settimeout(5)
        link.connect(address if isinstance(address, str) else tuple(address))
        link.settimeout(_PATIENCE)
        link.sendall(_GREETING.pack(invitation.password.encode(), rank, channel))
        if link.recv(len(invitation.answer), socket.MSG_WAITALL) != invitation.answer.encode():
            raise ConnectionError("something else listens there")
        return _blocking(link.dup())


def _blocking(link: socket.socket) -> socket.socket:
    link.setblocking(True)
    if link.family == socket.AF_INET:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link


def is_local(link: socket.socket) -> bool:
    return link.family == socket.AF_UNIX or bool(link.getpeername()[0] == link.getsockname()[0])


def bounded_connection(link: socket.socket) -> Connection:
    """A connection on which a rank that freezes in mid-message cannot hold the reporter for ever."""
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        link.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _PATIENCE, 0))
    return Connection(link.detach())


def signal_on_input(descriptor: int, owner: int, number: int) -> None:
    """Has the kernel signal `owner` (a group, if negative) when data or end-of-file arrives."""
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, owner)
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, number)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_ASYNC)
