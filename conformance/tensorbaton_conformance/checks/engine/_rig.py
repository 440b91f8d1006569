"""An engine with lettered variables, and operations that can be held and released."""

import contextlib
import inspect
import threading
import time
from collections.abc import Callable

from ...contracts.engine import Engine
from ...models.engine import Access
from .. import Call, Deadline, Trial, expect

WORKERS = 4


def takes_workers(trial: Trial) -> bool:
    with contextlib.suppress(TypeError, ValueError):  # compiled code has no signature
        return "workers" in inspect.signature(trial.impl.Engine).parameters
    return False


def new_engine(trial: Trial) -> Engine:
    engine: Engine = trial.impl.Engine(workers=WORKERS) if takes_workers(trial) else trial.impl.Engine()
    return engine


def expect_fewer(trial: Trial, count: Callable[[], int], limit: int, expected: str) -> None:
    """Judge a leak, after some grace. Set the limit so that what is merely slow to go stays under it."""
    grace = Deadline(trial.patience / 10)
    while (left := count()) >= limit:
        expect(not grace.expired(), expected, f"{left} were left")
        time.sleep(0.05)


class Job:
    """A function to push. A held one stays inside its body until it is released."""

    def __init__(self, name: str, access: Access, *, held: bool, fails: bool) -> None:
        self.name = name
        self.access = access
        self.runs = 0
        self.started = threading.Event()
        self.released = threading.Event()
        self.finished = False
        self._fails = fails
        if not held:
            self.released.set()

    def run(self) -> None:
        self.runs += 1
        self.started.set()
        self.released.wait()
        self.finished = True
        if self._fails:
            raise KeyError(self.failure)

    @property
    def failure(self) -> str:
        return f"{self.name} failed on purpose"

    def expect_done(self, when: str) -> None:
        seen = f"it ran {self.runs} times" if self.finished else "it had not finished"
        expect(self.finished and self.runs == 1, f"{self} to have run once {when}", seen)

    def __str__(self) -> str:
        return f"{self.name} ({self.access})"


class Rig:
    def __init__(self, trial: Trial, letters: str = "abcd") -> None:
        self.trial = trial
        self.engine = new_engine(trial)
        self.variables = {letter: self.engine.variable() for letter in letters}
        self._jobs = 0

    def submit(self, function: Callable[[], object], access: Access) -> None:
        """Push on the calling thread."""
        reads, writes = (
            [self.variables[letter] for letter in each] for each in (access.reads, access.writes)
        )
        self.engine.push(function, reads=reads, writes=writes)
        del reads[:], writes[:]  # the lists stay the caller's

    def push(self, reads: str = "", writes: str = "", *, held: bool = False, fails: bool = False) -> Job:
        self._jobs += 1
        job = Job(f"op{self._jobs}", Access(reads, writes), held=held, fails=fails)
        self.trial.start("push", self.submit, job.run, job.access).result(
            f"the push of {job} to return at once"
        )
        return job

    def wait(self, letter: str, **timeout: float) -> Call[object]:
        return self.trial.start(f"wait({letter})", self.engine.wait, self.variables[letter], **timeout)

    def wait_all(self, **timeout: float) -> Call[object]:
        return self.trial.start("wait_all()", self.engine.wait_all, **timeout)

    def close(self) -> Call[object]:
        return self.trial.start("close()", self.engine.close)
