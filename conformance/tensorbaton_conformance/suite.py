"""Turns checks into results: which hold others back, which are known to fail, and what the user is told."""

import queue
import shlex
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from .contracts import CONTRACTS
from .description import Description
from .known_failures import default_path, read_known
from .loading import did_you_mean
from .options import Options, matches
from .registry import Check, load_checks
from .results import BrokenRun, Outcome, Result, Status
from .runner import Runner, Task
from .workers.pool import RankPool

# MPI's ranks spin while they wait, and each is a new interpreter, so more of them are left to a full run.
_MPI_RANKS = 4
_TRIES_TO_RERUN = 20


def selected_checks(options: Options) -> list[Check]:
    """Raises `BrokenRun` if the options name something that does not exist."""
    contracts = {wanted.partition(".")[0] for wanted in options.only}
    checks = load_checks(contracts if contracts <= CONTRACTS.keys() else ())
    for wanted in options.only:
        if not any(matches(check.id, wanted) for check in checks):
            hint = did_you_mean(wanted, [*CONTRACTS, *(check.id for check in load_checks())])
            raise BrokenRun(
                f"{wanted!r} names no contract or check{hint}; the contracts are {', '.join(CONTRACTS)}"
            )
    claims = [f"{one.name}.{name}" for one in CONTRACTS.values() for name in (*one.capabilities, *one.parts)]
    for what in options.require:
        if what not in (choices := ["mpi", *CONTRACTS, *claims, *(check.id for check in load_checks())]):
            hint = did_you_mean(what, choices)
            raise BrokenRun(f"cannot require {what!r}{hint}: it is no contract, capability or check, nor mpi")
    if options.replay:
        _check_replay(options)
    if options.known and not options.known.exists() and not options.update_known:
        raise BrokenRun(f"there is no known-failures file {options.known}")
    return [
        one for one in checks if not options.only or any(matches(one.id, wanted) for wanted in options.only)
    ]


def _check_replay(options: Options) -> None:
    from .scheduling import Schedule

    try:
        id = Schedule.from_token(options.replay or "").case.partition(" ")[0]
    except ValueError as error:
        raise BrokenRun(str(error)) from None
    if id not in {check.id for check in load_checks()}:
        raise BrokenRun("that token is not of a check: it belongs with the pytest command that printed it")
    if options.only and not any(matches(id, wanted) for wanted in options.only):
        raise BrokenRun(f"that token is for {id}, which is not selected")


def known_path(options: Options, description: Description) -> Path:
    return options.known or default_path(Path(description.files[0]))


class Suite:
    """The suite, pointed at the implementation that `options` names. `pool` is for the pytest plugin.

    Raises:
        BrokenRun: The implementation does not load, or does not fit its contracts.
        FormatError: The known-failures file is bad.
    """

    def __init__(self, options: Options, pool: RankPool | None = None) -> None:
        self.options = options
        self.selected: list[Check] = []
        """The checks of this run. Only a basic check among them holds others back."""
        self._interrupt = threading.Event()
        self.runner = Runner(options, pool, interrupt=self._interrupt)
        self._runners = [self.runner]
        self._idle: queue.SimpleQueue[Runner] = queue.SimpleQueue()
        self._idle.put(self.runner)
        self._results: dict[str, Result] = {}
        self._turns: dict[str, threading.Lock] = {}  # each guards one result
        try:
            self.known = read_known(known_path(options, self.runner.description))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the suite's processes."""
        while self._runners:
            self._runners.pop().close()

    def run_all(self, checks: list[Check], jobs: int = 1) -> Generator[Result, None, None]:
        """Run `checks`, up to `jobs` at a time, and yield their results as they end."""
        self.selected = checks
        threads = ThreadPoolExecutor(jobs)
        try:
            # Basic checks go first, so that few others have to wait for one.
            futures = [threads.submit(self.run, one) for one in sorted(checks, key=lambda one: not one.basic)]
            yield from (future.result() for future in as_completed(futures))
        finally:
            self._interrupt.set()
            threads.shutdown(cancel_futures=True)
            self._interrupt.clear()

    def run(self, check: Check) -> Result:
        """Run `check`, unless it has run already, and return its `Result`."""
        with self._turns.setdefault(check.id, threading.Lock()):
            if check.id not in self._results:
                self._results[check.id] = self.first_run(check)
            return self._results[check.id]

    def first_run(self, check: Check) -> Result:
        transport = self.runner.transport(check.needs) if check.ranks else None
        task = Task(
            check.id, check, check.deadline, check.needs, check.gpu, check.ranks, transport, False, _MPI_RANKS
        )
        outcome = self.runner.skip_reason(task) or self._held_back(check)
        began = time.monotonic()
        outcome = outcome or self._execute(task)
        status, detail = outcome.status, outcome.seen
        if status.is_failure:
            detail = outcome.explained(check.rule, self._rerun(check, transport, outcome.replay))
            if entry := self.known.get(check.id):
                status, detail = Status.KNOWN, f"Known:    {entry.reason}\n{detail}"
        return Result(
            id=check.id,
            contract=check.contract,
            level=check.level,
            status=status,
            rule=check.rule,
            upstream=check.upstream,
            needs=sorted(check.needs),
            transport=transport,
            detail=detail,
            seen=outcome.seen,
            undecided=outcome.undecided,
            seconds=round(time.monotonic() - began, 3),
            **next(filter(None, outcome.value or ()), {}),  # a rank that was killed on purpose gives none
        )

    def _held_back(self, check: Check) -> Outcome | None:
        for basic in self.held_back_by(check):
            return Outcome(Status.NOT_RUN, seen=f"it rests on {basic.id}, which does not pass")
        return None

    def held_back_by(self, check: Check) -> Iterator[Result]:
        """Only failures that fail the run: one that is known, or about to be, excuses no other check."""
        basics = () if self.options.update_known else filter(check.rests_on, self.selected)
        return (result for result in map(self.run, basics) if result.status.is_failure)

    def _execute(self, task: Task) -> Outcome:
        try:
            runner = self._idle.get_nowait()
        except queue.Empty:
            self._runners.append(runner := Runner(self.options, interrupt=self._interrupt))
        try:
            for _ in range(self.options.repeat):
                if (outcome := runner.run(task)).status is not Status.PASSED:
                    break
            return outcome
        finally:
            self._idle.put(runner)

    def _rerun(self, check: Check, transport: str | None, token: str) -> str:
        options = self.options
        command = ["tensorbaton", "check", "--impl", options.implementation, "--only", check.id]
        command += ["--seed", str(options.seed), *(["--full"] if options.full else [])]
        command += ["--device", options.device] if options.device != "cpu" else []
        command += ["--transport", "mpi"] if transport == "mpi" else []
        command += ["--patience", f"{options.patience:g}"] if options.patience != 1 else []
        # Without a schedule, a failure that came by chance needs many tries to come again.
        command += [f"--replay={token}"] if token else ["--repeat", str(_TRIES_TO_RERUN)]
        return shlex.join(command)
