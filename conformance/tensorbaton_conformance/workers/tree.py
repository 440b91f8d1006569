"""A command with all that it starts, writes and prints, none of which outlives the supervising process."""

import base64
import contextlib
import os
import pickle
import secrets
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from . import reaper
from .deadline import poll_until
from .launcher import environment_without_launcher

ORDERS = "TENSORBATON_ORDERS"  # not an argument, which other users could read
_BOOTSTRAP = (
    f"import base64, os, pickle, sys; orders = base64.b64decode(os.environ.pop('{ORDERS}')); "
    "sys.path[:], main = pickle.loads(orders); sys.exit(pickle.loads(main)())"
)
_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class Surroundings:
    """What new processes start in."""

    environment: Mapping[str, str] = field(default_factory=dict)
    """Added to this process's."""
    cwd: str | None = None
    show_output: bool = False
    keep_temporary_files: bool = False


def _import_path() -> list[str]:
    """pytest puts the suite's folder first. That is site-packages, which would then hide the user's PYTHONPATH."""
    path, home = sys.path.copy(), str(Path(__file__).parents[2])
    while path.count(home) > 1:
        path.remove(home)
    return path


class ProcessTree:
    """Runs `main()`, which must pickle, in a new interpreter under the reaper; through `launcher` if given."""

    def __init__(
        self, main: Callable[[], object], surroundings: Surroundings, launcher: Sequence[str] = ()
    ) -> None:
        self.folder = Path(tempfile.gettempdir(), f"tb-check-{secrets.token_hex(4)}")
        """It exists once `main` runs."""
        environment = {**environment_without_launcher(), **surroundings.environment}
        environment[ORDERS] = base64.b64encode(pickle.dumps((_import_path(), pickle.dumps(main)))).decode()
        if not surroundings.keep_temporary_files:
            environment["TMPDIR"] = str(self.folder)
        python = [sys.executable, "-P"]
        self._process = subprocess.Popen(
            [*python, reaper.__file__, self.folder, *launcher, *python, "-c", _BOOTSTRAP],
            bufsize=0,
            env=environment,
            cwd=surroundings.cwd,
            stdin=subprocess.PIPE,
            stdout=None if surroundings.show_output else subprocess.PIPE,
            stderr=None if surroundings.show_output else subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C goes to the supervisor alone, which ends things in good order
        )
        self.pipe = self._process.stdout
        """Whoever waits for these processes must `drain` it, or they block."""
        self._tail = b""
        if self.pipe:
            os.set_blocking(self.pipe.fileno(), False)

    def processes(self) -> list[psutil.Process]:
        return [] if self.exit_code() is not None else reaper.descendants(self._process.pid)

    def drain(self) -> None:
        """Only the end of the output is kept, so its size is no danger."""
        if self.pipe and (chunk := self.pipe.read(1 << 20)) is not None:
            self._tail = (self._tail + chunk)[-_OUTPUT_BYTES:]
            if not chunk:
                self.pipe = None

    def take_output(self) -> str:
        """The end of what was printed since the last call."""
        self.drain()
        tail, self._tail = self._tail, b""
        return tail.decode(errors="replace").strip()

    def exit_code(self, within: float = 0) -> int | None:
        """The command's exit status, or minus the signal that killed it. `None` if it still runs."""
        if not poll_until(self._has_exited, within):
            return None
        code = self._process.returncode
        return 128 - code if 128 < code <= 128 + signal.SIGRTMAX else code

    def _has_exited(self) -> bool:
        self.drain()
        return self._process.poll() is not None

    def close(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._process.stdin.write(b".")  # closing is not enough if a fork of this process holds the pipe
        if self.exit_code(within=60) is None:
            self._process.kill()
        self.pipe = None
        with self._process:
            reaper.remove_scratch(self.folder)  # in case the reaper itself was killed


def ending(code: int | None) -> str:
    """How a process ended, from its exit code."""
    if code is None or code >= 0:
        return "died" if code is None else f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}  # real-time signals have none
    return f"died of {names.get(-code, f'signal {-code}')}"


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


def fork() -> int:
    flush_output()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads; BLAS keeps idle ones
        return os.fork()
