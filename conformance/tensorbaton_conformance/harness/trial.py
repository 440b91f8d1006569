"""What a check is given: the implementation, seeded randomness, and ways to run things side by side."""

import faulthandler
import functools
import itertools
import os
import signal
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tensorbaton._deadline import Deadline

from ..gpu import cuda_has_started
from .activity import thread_stacks
from .calls import Call, run_together
from .implementations import describe, load_on
from .jitter import jitter
from .options import Options
from .processes import Link, Process
from .results import Hang

_P = ParamSpec("_P")
_T = TypeVar("_T")

SHARED_MEMORY = Path("/dev/shm")
STACKS_SIGNAL = signal.SIGUSR2
_PATIENCE_SECONDS = 20
_name_numbers = itertools.count()


class Trial:
    """One execution of one check. It can be sent to another process, which then loads the implementation."""

    def __init__(self, options: Options, check_id: str, folder: Path) -> None:
        self.options = options
        self.check_id = check_id
        self.folder = folder
        """Scratch space, removed afterwards. Its name is part of every `unique_name`."""
        self.seed = zlib.crc32(f"{options.seed}/{check_id}".encode())
        self.rng = np.random.default_rng(self.seed)
        self.full = options.full
        self.patience = _PATIENCE_SECONDS * options.patience
        """Seconds to wait for one step that must happen."""

    @property
    def impl(self) -> Any:
        return load_on(self.options.implementation, self.options.device)

    @property
    def transport(self) -> str:
        return describe(self.options.implementation).transport(self.options.transport)

    def claims(self, capability: str) -> bool:
        """Whether the implementation has this capability or part of the check's contract."""
        contract = self.check_id.partition(".")[0]
        return f"{contract}.{capability}" in describe(self.options.implementation).capabilities

    def unique_name(self) -> str:
        """A new name. Shared-memory files whose names contain it are removed afterwards."""
        return f"{self.folder.name}-{os.getpid()}-{next(_name_numbers)}"

    def remove_afterwards(self, path: str | os.PathLike[str]) -> None:
        """Have a file that the implementation made and named itself removed, however the check ends."""
        (self.folder / f".leftover-{self.unique_name()}").symlink_to(path)

    def rounds(self, quick: int, full: int, seconds: float = 2.0) -> Iterator[int]:
        """Count rounds. A quick run stops early after `seconds`, so that a slow implementation is not late."""
        enough = Deadline(None if self.full else seconds)
        for number in range(full if self.full else quick):
            yield number
            if enough.expired():
                return

    def start(self, name: str, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Call[_T]:
        """Make a call on a new thread. `name` stands for it in messages."""
        return Call(functools.partial(function, *args, **kwargs), name, self.patience, self._announce)

    def park(self, name: str, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Call[_T]:
        """Start a call that has to wait, and return once it does."""
        call = self.start(name, function, *args, **kwargs)
        call.expect_waiting(f"{name} to wait")
        return call

    def together(self, functions: Sequence[Callable[[], _T]], expected: str) -> list[_T]:
        """Run each function on its own thread, all released at once, and return their values."""
        with self.expecting(expected):
            return run_together(functions, expected)

    def jitter(self, chance: float = 0.2, longest: float = 0.001) -> AbstractContextManager[None]:
        """Threads started in this block pause at random before the implementation's lines."""
        return jitter(self.impl, int(self.rng.integers(2**32)), chance, longest)

    def process(
        self,
        function: Callable[..., Any],
        *args: object,
        fresh: bool = False,
        name: str = "the other process",
    ) -> Process:
        """Run `function(trial, link, *args)` in a fork, or with `fresh` in an unrelated interpreter."""
        fresh = fresh or cuda_has_started()  # it does not survive a fork
        patience = self.patience * (3 if fresh else 1)  # it has to import the implementation first
        return Process(_enter, self, function, args, fresh=fresh, name=name, patience=patience)

    def until(self, condition: Callable[[], object], expected: str) -> None:
        """Poll for something that offers no way to wait for it."""
        deadline = Deadline(self.patience)
        while not condition():
            if deadline.expired():
                raise Hang(expected, f"it had not happened after {self.patience:g} s", thread_stacks())
            time.sleep(0.002)

    @contextmanager
    def expecting(self, expected: str) -> Iterator[None]:
        """Should the block hang or crash, the result says that this was expected."""
        self._announce(expected)
        yield
        self._announce("")

    def announced(self) -> str:
        note = self.folder / ".expecting"
        return note.read_text() if note.exists() else ""

    def _announce(self, expected: str) -> None:
        (self.folder / ".expecting").write_text(expected)

    def show_stacks_on_request(self) -> None:
        """Let the supervisor see where this process's threads are when it hangs or crashes."""
        descriptor = os.open(self.folder / f".stacks-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        faulthandler.enable(descriptor)
        faulthandler.register(STACKS_SIGNAL, descriptor)


def _enter(link: Link, trial: Trial, function: Callable[..., Any], args: tuple[object, ...]) -> Any:
    trial.show_stacks_on_request()
    return function(trial, link, *args)
