"""One connected worker, as the supervisor sees it."""

import contextlib
import os
import socket
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from . import launcher
from .channels import Channel, is_local, readable
from .deadline import Deadline
from .reaper import descendants
from .stacks import STACKS_SIGNAL, answers_with_stacks, readable_dump

_OUTPUT_BYTES = 20_000
_DUMP_BYTES = 1 << 20


class Handle:
    def __init__(self, rank: int, links: dict[Channel, socket.socket]) -> None:
        self.rank = rank
        self.local = is_local(links[Channel.CONTROL])
        self.control = Connection(links[Channel.CONTROL].detach())
        self.stacks = links[Channel.STACKS]
        self.lifeline = links[Channel.LIFELINE]
        self._dump = b""
        self.pid, self._files_at_start = self.control.recv()

    def tell(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # the lifeline reports a worker that is gone
            self.control.send(message)

    def gone(self, within: float | None = 0) -> bool:
        return readable([self.lifeline], within)

    def close(self) -> None:
        for link in (self.lifeline, self.stacks, self.control):
            link.close()

    def mpi_files(self) -> set[str]:
        if not self.local:
            return set()
        return {*self._files_at_start, *(() if self.gone() else launcher.mpi_files(self.pid))}

    def send_signal(self, number: int, to_group: bool = False) -> None:
        if self.local and to_group:
            with contextlib.suppress(ProcessLookupError):  # it may lead none
                os.killpg(self.pid, number)
        if self.local and not self.gone():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def take_stacks(self) -> bool:
        """Reads what has come, so that a worker does not block in mid-crash. False at the end of the file."""
        try:
            part = self.stacks.recv(1 << 16)
        except OSError:
            return False
        self._dump = (self._dump + part)[-_DUMP_BYTES:]
        return bool(part)

    def read_stacks(self, within: float | None = 0) -> str:
        # A signal handler cannot say when it is done, so a pause ends the text.
        while readable([self.stacks], within) and self.take_stacks():
            within = 0.1
        dump, self._dump = self._dump, b""
        return readable_dump(dump.decode(errors="replace"))

    def stacks_of_children(self, deadline: Deadline) -> str:
        """They share the worker's channel, so they are asked one at a time."""
        text = ""
        for child in descendants(self.pid) if self.local else ():
            if answers_with_stacks(child.pid) and not deadline.expired():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child.pid, STACKS_SIGNAL)
                    text += f"\nIn a process that it started:\n{self.read_stacks(1)}"
        return text

    def captured_output(self) -> str:
        """What a worker has redirected to a temporary file, as pytest does, and will never report."""
        output = b""
        for stream in (Path(f"/proc/{self.pid}/fd/{number}") for number in (1, 2) if self.local):
            with contextlib.suppress(OSError):
                if str(stream.readlink()).endswith("(deleted)") and stream.is_file():
                    with stream.open("rb") as file:
                        file.seek(max(0, stream.stat().st_size - _OUTPUT_BYTES))
                        output += file.read(_OUTPUT_BYTES)
        return f"\nIts output:\n{output.decode(errors='replace')}" if output.strip() else ""


def whereabouts(handles: list[Handle]) -> list[str]:
    """For each of these live workers, where its threads and those of its children are."""
    for handle in handles:
        if handle.local:
            handle.send_signal(STACKS_SIGNAL)
        else:
            with contextlib.suppress(OSError):
                handle.stacks.send(b"?")
    deadline = Deadline(5)
    own = [handle.read_stacks(deadline.remaining()) for handle in handles]
    return [
        text + handle.stacks_of_children(deadline) + handle.captured_output()
        for text, handle in zip(own, handles, strict=True)
    ]
