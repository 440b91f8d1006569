"""One execution of one check or benchmark case."""

import functools
import itertools
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..description import Description
from ..gpu import cuda_has_started
from ..loading import load_on
from ..options import Options
from ..results import Hang
from ..workers.deadline import Deadline, poll_until
from ..workers.reaper import LEFTOVER
from ..workers.stacks import thread_stacks
from .calls import Call, run_together
from .expecting import expecting, say_alive
from .processes import Process

_P = ParamSpec("_P")
_T = TypeVar("_T")

_PATIENCE_SECONDS = 20
_name_numbers = itertools.count()


class Trial:
    """What a check is given. It can be sent to another process, which then loads the implementation.

    Attributes:
        rng: A NumPy generator, seeded from the run's seed and the check's id.
        folder: Scratch space, which is removed afterwards.
        full: Whether the long form is wanted.
        patience: The seconds to wait for one step that must happen.
    """

    expecting = staticmethod(expecting)

    def __init__(
        self, options: Options, check_id: str, folder: Path, description: Description, import_seconds: float
    ) -> None:
        self.options = options
        self.check_id = check_id
        self.folder = folder
        """Scratch space, removed afterwards. Its name is part of every `unique_name`."""
        self.seed = zlib.crc32(f"{options.seed}/{check_id}".encode())
        self.rng = np.random.default_rng(self.seed)
        self.full = options.full
        self.patience = _PATIENCE_SECONDS * options.patience
        """Seconds to wait for one step that must happen."""
        self.searches = 0
        self.steered: set[str] = set()
        """The files in which searches could switch."""
        self.unsteered = False
        """Whether a search had to leave the implementation to real threads."""
        self.debugging = False
        self._quiet = Deadline(0)
        self._capabilities = description.capabilities
        self._import_seconds = import_seconds

    @property
    def impl(self) -> Any:
        """The module under test."""
        return load_on(self.options.implementation, self.options.device)

    def claims(self, capability: str) -> bool:
        """Whether the implementation has that `capability`, or that part, of the check's contract."""
        return f"{self.check_id.partition('.')[0]}.{capability}" in self._capabilities

    def unique_name(self) -> str:
        """A new name. Shared-memory files whose names contain it are removed afterwards."""
        return f"{self.folder.name}-{os.getpid()}-{next(_name_numbers)}"

    def remove_afterwards(self, path: str | os.PathLike[str]) -> None:
        """Have the file at `path`, which the implementation named itself, removed however the check ends."""
        (self.folder / f"{LEFTOVER}{self.unique_name()}").symlink_to(path)

    def rounds(self, quick: int, full: int) -> Iterator[int]:
        """Count to `quick`, or to `full` in a full run. Each round is a sign of progress."""
        for number in range(full if self.full else quick):
            self.advance()
            yield number

    def advance(self) -> None:
        """Show that the check gets on, so that a slow or busy machine only takes longer."""
        if self._quiet.expired():
            say_alive()
            self._quiet = Deadline(1)

    def start(self, name: str, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Call[_T]:
        """Call `function` on a new thread, and return a handle on the call. `name` stands for it in messages."""
        return Call(functools.partial(function, *args, **kwargs), name, self.patience)

    def park(self, name: str, function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> Call[_T]:
        """Like `start`, for a `function` that has to wait. It returns once that waits, and `name` is accused if it
        does not.
        """
        call = self.start(name, function, *args, **kwargs)
        call.expect_waiting(f"{name} to wait")
        return call

    def together(self, functions: Sequence[Callable[[], _T]], expected: str) -> list[_T]:
        """Run the `functions` on a thread each, all released at once, and return their values. `expected` is for a
        hang.
        """
        with expecting(expected):
            return run_together(functions, expected)

    def process(
        self,
        function: Callable[..., Any],
        *args: object,
        fresh: bool = False,
        method: str | None = None,
        name: str = "the other process",
    ) -> Process:
        """Run `function(trial, link, *args)` in another process, which messages call `name`, and return a line to it.

        The process is a fork. With `fresh` it is an unrelated interpreter, and with `method` a child that
        multiprocessing starts in that way.
        """
        fresh = fresh or cuda_has_started()  # it does not survive a fork
        imports = fresh or method in ("spawn", "forkserver")
        patience = 3 * self.patience + 2 * self._import_seconds if imports else self.patience
        body = functools.partial(function, self)
        return Process(body, *args, fresh=fresh, name=name, patience=patience, method=method)

    def until(self, condition: Callable[[], object], expected: str) -> None:
        """Poll until `condition()` is true, where nothing offers a wait. If it never is, the check hangs on
        `expected`.
        """
        if not poll_until(condition, self.patience):
            raise Hang(expected, f"it had not happened after {self.patience:g} s", thread_stacks())
