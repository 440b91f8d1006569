"""The threads and processes of a `Race`. They work alike whether the scheduler steers them or not."""

import gc
import os
import string
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from .. import scheduling
from ..results import Crash, Hang, Outcome, Verdict
from ..scheduling.remote import Killed, Remote, Sample, serve
from ..workers.deadline import poll_until
from ..workers.idle import sleep_mark
from ..workers.stacks import thread_stacks
from ..workers.tree import ending
from .expecting import broken_by
from .processes import Link, Process
from .races import Race, watched_modules
from .trial import Trial

_BATCH = 50  # no power of two, so that a counter which wraps does so in the middle of one
_STEERED_PATIENCE = 5  # seconds in which nothing else could run, so load has no part in them


def settle() -> None:
    """Give all other threads time to do what they are going to. This only steers: no verdict rests on it."""
    if scheduling.is_steered():
        scheduling.settle(action=scheduling.OTHERS)
        return
    own, calm = threading.get_native_id(), 0
    for _ in range(100):  # a worker that spins never looks calm
        time.sleep(0.001)
        threads = (int(thread) for thread in os.listdir("/proc/self/task"))
        asleep = all(sleep_mark(os.getpid(), thread) for thread in threads if thread != own)
        calm = calm + 1 if asleep else 0
        if calm == 2:
            return


def in_batches(trial: Trial, count: int, work: Callable[[range], object]) -> None:
    """Use an object `count` times, at nearly full speed, on the way to the state that a race starts from."""
    for start in range(0, count, _BATCH):
        with scheduling.unwatched():
            work(range(start, min(start + _BATCH, count)))
        with scheduling.aside():
            trial.advance()


class Threads:
    def __init__(self, trial: Trial, expected: str) -> None:
        self._trial, self._expected = trial, expected
        self._errors: list[BaseException] = []
        self.running: set[str] = set()

    def start(self, name: str, function: Callable[..., object], *arguments: Any) -> None:
        def run() -> None:
            try:
                function(*arguments)
            except Exception as error:
                if scheduling.is_steered():
                    raise  # which ends the schedule at this very place
                self._errors.append(error)
            finally:
                self.running.discard(name)

        self.running.add(name)
        threading.Thread(target=run, name=name, daemon=True).start()

    def wait_until(self, condition: Callable[[], object], sleeps: float = 0) -> None:
        """It must come true. `sleeps`: for how many seconds the program itself may sleep meanwhile."""
        if scheduling.is_steered():
            scheduling.wait_until(condition, sleeps + _STEERED_PATIENCE * self._trial.options.patience)
        elif not poll_until(lambda: self._errors or condition(), self._trial.patience):
            raise Hang(
                self._expected, f"that had not happened after {self._trial.patience:g} s", thread_stacks()
            )
        if self._errors:
            raise self._errors[0]

    def join(self, sleeps: float = 0) -> None:
        self.wait_until(lambda: not self.running, sleeps)

    def run(self, functions: Sequence[Callable[[], object]], sleeps: float = 0) -> None:
        for number, function in enumerate(functions):
            self.start(f"thread {string.ascii_uppercase[number]}", function)
        self.join(sleeps)

    def alone(self, function: Callable[[], object]) -> None:
        """On the caller's thread where the scheduler would see it hang, and otherwise on one that can be left."""
        if scheduling.is_steered():
            function()
        else:
            self.start("main", function)
            self.wait_until(lambda: "main" not in self.running)


Job = Callable[[Trial, list[Any]], Any]
"""It must pickle. It is given the trial, and a list that its party keeps until the program ends."""


class Parties:
    """Threads that each do a job, or that each stand for a process which does. The processes serve many programs."""

    def __init__(self, trial: Trial, on_processes: bool) -> None:
        self._trial, self.on_processes = trial, on_processes
        self._processes: dict[int, tuple[Process, Remote]] = {}
        self._kept: list[list[Any]] = []
        self._is_tidy, self._sample = True, Sample()
        self.killed: set[int] = set()

    def begin(self, count: int, sample: tuple[int, int] = (1, 0)) -> None:
        """Before the program has started a thread, so that a fork is safe.

        Processes are steered at one place in `sample[0]`; `sample[1]` chooses which.
        """
        self._sample = Sample(*sample)
        self._kept = [[] for _ in range(count)]
        with scheduling.aside():
            for number in self.killed if self._is_tidy else list(self._processes):
                self._processes.pop(number)[0].kill()
            for number in range(count if self.on_processes else 0):
                if number not in self._processes:
                    process = self._trial.process(_serve)
                    self._processes[number] = process, Remote(process.connection, process.pid)
        self._is_tidy, self.killed = False, set()

    def end(self) -> None:
        """After a program whose jobs have let go of all that they kept. Otherwise the processes are replaced."""
        self._is_tidy = True

    def run(self, jobs: Sequence[Job | None], stage: str, kill: tuple[int, int] | None = None) -> list[Any]:
        """The jobs' values. `kill` is a party, and the number of places after which its process is killed."""
        threads, values = Threads(self._trial, Race.expected), [None] * len(jobs)

        def do(number: int, job: Job) -> None:
            if self.on_processes:
                values[number] = self._call(number, job, kill[1] if kill and kill[0] == number else None)
            else:
                values[number] = job(self._trial, self._kept[number])

        for number, job in enumerate(jobs):
            if job is not None and number not in self.killed:
                threads.start(
                    f"{'process' if self.on_processes else 'thread'} {number} ({stage})", do, number, job
                )
        threads.join()
        return values

    def _call(self, number: int, job: Job, kill_after: int | None) -> Any:
        process, remote = self._processes[number]
        try:
            value = remote.call(job, kill_after, self._sample)
        except Killed:
            self.killed.add(number)
            with scheduling.aside():
                process.wait()
            return None
        except (EOFError, ConnectionError):
            with scheduling.aside():
                raise Crash("every process to live", f"process {number} {ending(process.wait())}") from None
        finally:
            self._trial.steered |= remote.files
        if isinstance(value, Outcome):
            raise Verdict(value)
        return value


def _serve(trial: Trial, link: Link) -> None:
    kept: list[Any] = []
    gc.freeze()  # so that a job's collection costs little

    def perform(job: Job) -> Any:
        try:
            return job(trial, kept)
        except Exception as error:
            return Outcome.of(error, broken_by(error))

    serve(link.connection, watched_modules(trial), perform)
