"""One connected rank, as the reporter sees it."""

import contextlib
import os
import select
import socket
from pathlib import Path
from typing import Any

from tensorbaton._deadline import Deadline

from . import launcher, wire
from .wire import Channel

_OUTPUT_BYTES = 20_000


class Member:
    def __init__(self, rank: int, links: dict[Channel, socket.socket]) -> None:
        self.rank = rank
        self.local = wire.is_local(links[Channel.CONTROL])
        self.control = wire.bounded_connection(links[Channel.CONTROL])
        self.stacks = links[Channel.STACKS]
        self.lifeline = links[Channel.LIFELINE]
        self._dump = b""
        self.pid, self._files_at_start = self.control.recv()

    def tell(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # the lifeline reports a rank that is gone
            self.control.send(message)

    def gone(self, within: float | None = 0) -> bool:
        return readable(self.lifeline, within)

    def mpi_files(self) -> set[str]:
        if not self.local:
            return set()
        return {*self._files_at_start, *(() if self.gone() else launcher.mpi_files(self.pid))}

    def send_signal(self, number: int) -> None:
        """Reaches the processes that the rank started too, where it leads a group."""
        if self.local:
            with contextlib.suppress(ProcessLookupError):
                try:
                    os.killpg(self.pid, number)
                except ProcessLookupError:
                    if not self.gone():
                        os.kill(self.pid, number)

    def take_stacks(self) -> bool:
        """Reads what has come, so that a rank does not block in mid-crash. False at the end of the file."""
        try:
            part = self.stacks.recv(1 << 16)
        except OSError:
            return False
        self._dump += part
        return bool(part)

    def read_stacks(self, within: float | None) -> str:
        # A signal handler cannot say when it is done, so a pause ends the text.
        while readable(self.stacks, within) and self.take_stacks():
            within = 0.2
        dump, self._dump = self._dump, b""
        return _own_frames(dump.decode(errors="replace"))

    def read_output(self) -> str:
        """What pytest has captured in a rank that will never report it."""
        output = ""
        for stream in (Path(f"/proc/{self.pid}/fd/{number}") for number in (1, 2) if self.local):
            with contextlib.suppress(OSError):
                if str(stream.readlink()).endswith("(deleted)") and stream.is_file():
                    output += stream.read_bytes()[-_OUTPUT_BYTES:].decode(errors="replace")
        return f"\nIts output:\n{output}" if output.strip() else ""


def readable(link: socket.socket, within: float | None) -> bool:
    poller = select.poll()
    poller.register(link, select.POLLIN)
    return bool(poller.poll(None if within is None else within * 1000))


def _own_frames(stacks: str) -> str:
    noise = (
        "/_pytest/",
        "/pluggy/",
        "/tensorbaton_conformance/ranks/",
        "<frozen runpy>",
        "Extension modules",
    )
    return "\n".join(line for line in stacks.splitlines() if line and not any(part in line for part in noise))


def stacks_of(members: list[Member]) -> dict[int, str]:
    for member in members:
        with contextlib.suppress(OSError):
            member.stacks.send(b"?")
    deadline = Deadline(5)
    return {each.rank: each.read_stacks(deadline.remaining()) + each.read_output() for each in members}
