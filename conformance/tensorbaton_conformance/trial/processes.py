"""A function in another process, with a line to it. Its verdicts and its death come back as verdicts."""

import contextlib
import ctypes
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from ..results import Crash, Hang, Outcome, Verdict
from ..workers import stacks
from ..workers.tree import ending, flush_output, fork
from .expecting import broken_by, expecting

_libc = ctypes.CDLL(None, use_errno=True)
_SYS_PIDFD_OPEN = 434
_QUICK_SECONDS = 0.1  # an answer within this, as in a benchmark, does not wake the supervisor

_BOOTSTRAP = f"""
import sys
from multiprocessing.connection import Connection
connection = Connection(int(sys.argv[1]))
sys.path[:] = connection.recv()
from {__name__} import _serve, stacks
stacks.write_stacks_to(int(sys.argv[2]))
function, arguments = connection.recv()
_serve(connection, function, arguments)
"""


class Link:
    """One end of the line between a process and its parent. Messages go by plain `pickle`."""

    def __init__(self, connection: Connection, other: str, patience: float | None) -> None:
        self.connection = connection
        self.other = other
        self.patience = patience

    def send(self, message: object = None) -> None:
        self._send("message", message)

    def receive(self, expected: str = "a message") -> Any:
        kind, payload = self._receive(expected)
        if kind != "message":
            raise Crash(expected, f"{self.other} returned instead")
        return payload

    def _send(self, kind: str, payload: object) -> None:
        with contextlib.suppress(ConnectionError):  # the next receive says how the other side ended
            self.connection.send_bytes(pickle.dumps((kind, payload)))

    def _receive(self, expected: str) -> tuple[str, Any]:
        if not wait(self._signs_of_life(), _QUICK_SECONDS):
            with expecting(expected):
                if not wait(self._signs_of_life(), self.patience):
                    raise Hang(expected, f"{self.other} had not answered after {self.patience:g} s")
        try:
            if not self.connection.poll():
                raise EOFError
            kind, payload = pickle.loads(self.connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise Crash(expected, f"{self.other} {self._ending()}") from None
        if kind == "raised":
            raise Verdict(payload)
        return kind, payload

    def _signs_of_life(self) -> list[Connection | int]:
        return [self.connection]

    def _ending(self) -> str:
        return "has gone"


class Process(Link):
    """Runs `function(link, *arguments)` in a forked copy, or with `fresh` in a new interpreter.

    A forked copy leaves through `os._exit`. A fresh one shares nothing with its parent, not even
    multiprocessing's helpers, and shuts down as any script does. With `method`, multiprocessing starts it in that way.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *arguments: object,
        fresh: bool,
        name: str,
        patience: float | None,
        method: str | None = None,
    ) -> None:
        ours, theirs = Pipe()
        super().__init__(ours, name, patience)
        self.exit_code: int | None = None
        self._interpreter = None
        self._child: Any = None
        if method:
            context: Any = multiprocessing.get_context(method)
            self._child = context.Process(target=_serve, args=(theirs, function, arguments), daemon=True)
            self._child.start()
            self.pid = self._child.pid
        elif fresh:
            descriptors = [theirs.fileno(), stacks.destination or 2]
            self._interpreter = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, *map(str, descriptors)],
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
            )
            self.pid = self._interpreter.pid
            ours.send(sys.path)
            ours.send((function, arguments))
        else:
            self.pid = _fork(ours, theirs, function, arguments)
        theirs.close()
        # The line alone would not tell of a death while the process's own children keep it open.
        self.exit_signal = os.dup(self._child.sentinel) if method else _exit_signal(self.pid)

    def returned(self, expected: str) -> Any:
        """What the function returned. The process may not have exited yet."""
        kind, payload = self._receive(expected)
        if kind != "returned":
            raise RuntimeError(f"{self.other} sent a message that nobody received: {payload!r}")
        return payload

    def result(self, expected: str = "the process to finish") -> Any:
        """What the function returned, once the process has exited cleanly."""
        value = self.returned(expected)
        if self.wait(expected) != 0:
            raise Crash(expected, f"{self.other} {self._ending()} on its way out")
        return value

    def wait(self, expected: str = "the process to exit") -> int:
        """The exit status, or minus the signal that killed the process."""
        if self.exit_code is None:
            if not wait([self.exit_signal], self.patience):
                raise Hang(expected, f"{self.other} had not exited after {self.patience:g} s")
            if self._child is not None:
                self._child.join()
                self.exit_code = int(self._child.exitcode)
            elif self._interpreter is not None:
                self.exit_code = self._interpreter.wait()
            else:
                self.exit_code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            os.close(self.exit_signal)
        return self.exit_code

    def has_news(self) -> bool:
        """Whether it has sent something, or ended."""
        return bool(wait(self._signs_of_life(), 0))

    def kill(self) -> None:
        """SIGKILL, and wait until it has gone."""
        if self.exit_code is None:
            os.kill(self.pid, signal.SIGKILL)
        self.wait()
        self.connection.close()

    def kill_unnoticed(self) -> None:
        """SIGKILL, but leave it a zombie, as a parent does that is busy waiting for something else."""
        os.kill(self.pid, signal.SIGKILL)

    def _signs_of_life(self) -> list[Connection | int]:
        return [self.connection] if self.exit_code is not None else [self.connection, self.exit_signal]

    def _ending(self) -> str:
        return ending(self.wait())


def _exit_signal(pid: int) -> int:
    """A descriptor that becomes readable when this child has exited."""
    descriptor: int = _libc.syscall(_SYS_PIDFD_OPEN, pid, 0)  # conda's Pythons have no os.pidfd_open
    if descriptor >= 0:
        return descriptor
    descriptor, far_end = os.pipe()  # gVisor has no pidfd

    def tell() -> None:
        with contextlib.suppress(OSError):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        os.write(far_end, b".")  # closing would not do if a later fork holds a copy
        os.close(far_end)

    threading.Thread(target=tell, daemon=True).start()
    return descriptor


def _fork(
    ours: Connection, theirs: Connection, function: Callable[..., Any], arguments: tuple[object, ...]
) -> int:
    if pid := fork():
        return pid
    try:
        ours.close()
        _serve(theirs, function, arguments)
    finally:
        os._exit(0)


def _serve(connection: Connection, function: Callable[..., Any], arguments: tuple[object, ...]) -> None:
    link, pid = Link(connection, "the parent process", None), os.getpid()
    try:
        kind, payload = "returned", function(link, *arguments)
    except BaseException as error:
        kind, payload = "raised", Outcome.of(error, broken_by(error))
    flush_output()
    if os.getpid() == pid:  # a copy that the function forked does not answer in its place
        link._send(kind, payload)
