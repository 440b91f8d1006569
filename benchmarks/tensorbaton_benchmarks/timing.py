"""Times a case and its baselines in turn, in short samples, so that a drifting machine treats all alike."""

import contextlib
import functools
import gc
import itertools
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tensorbaton_conformance.gpu import gpu_named, on_cpu
from tensorbaton_conformance.results import BrokenRun, NotRun, Outcome, Verdict

from .case import Baseline, Bench, Case, Workload
from .turns import Ready, Turns

_SAMPLE_SECONDS = 0.002
_WARM_UP_SECONDS = 0.01
_MOST_ROUNDS = 500
_MOST_LATENCIES = 2000


@dataclass(frozen=True)
class Budget:
    seconds: float
    """About how long to time each contender."""
    least_rounds: int
    complete: bool = True
    """Whether to time the baselines and single steps too."""
    in_turns: bool = False
    """Whether the gate says when to take each sample, and of how many steps."""


@dataclass(frozen=True)
class RankSync:
    """How the ranks of a case keep in step. The default is one process on its own."""

    barrier: Callable[[], object] = lambda: None
    largest: Callable[[float], float] = lambda value: value


@dataclass(frozen=True)
class Timings:
    """In seconds per operation."""

    samples: list[float]
    latencies: list[float]
    """Of single steps, where a sample is the mean of many."""
    baselines: dict[str, list[float]]
    absent: dict[str, str]
    """The baselines that cannot run here, and why."""
    peak_memory: int
    hosts: int = 1
    oversubscribed: bool = False


class _Contender:
    def __init__(self, workload: Workload, sync: RankSync, finish: Callable[[], object]) -> None:
        self._workload = workload
        self._sync = sync
        self._finish = finish
        self.samples: list[float] = []
        self.verify()
        # Every rank must arrive at the same counts, so each decision rests on the slowest one's time.
        self.steps = 1
        while (seconds := sync.largest(self.time(self.steps))) < _WARM_UP_SECONDS:
            self.steps *= 2
        self.step_seconds = seconds / self.steps
        self.steps = max(1, round(_SAMPLE_SECONDS / self.step_seconds))

    def verify(self) -> None:
        if self._workload.prepare:
            self._workload.prepare()
        self._workload.verify(self._workload.step())

    def time(self, steps: int) -> float:
        step, prepare = self._workload.step, self._workload.prepare
        seconds = 0.0
        for batch in [1] * steps if prepare else [steps]:
            if prepare:
                prepare()
            self._finish()
            self._sync.barrier()
            repeats = itertools.repeat(None, batch)
            began = time.perf_counter()
            for _ in repeats:
                step()
            self._finish()
            seconds += time.perf_counter() - began
        return seconds

    def sample(self, steps: int) -> float:
        return self.time(steps) / (steps * self._workload.operations)

    def take_turns(self, case: Case, bench: Bench) -> None:
        def still_here() -> None:  # or waiting for the other side would count as a hang
            with bench.trial.expecting("its turn"):
                pass

        operations = self._workload.operations
        ready = Ready(case.ranks or 1, operations=operations, contended=case.contended)
        with Turns(ready, time.perf_counter, still_here) as turns:
            while steps := turns.wait():
                self.samples.append(
                    turns.time(steps, functools.partial(self.time, steps)) / (steps * operations)
                )


def trying(baseline: Baseline) -> str:
    return f"{baseline.name} to run"


@contextlib.contextmanager
def _excusing(baseline: Baseline | None, absent: dict[str, str]) -> Iterator[None]:
    """A peer's fault is put down to that peer, so that the case can be timed again without it."""
    try:
        yield
    except Exception as error:
        if baseline and isinstance(error, BrokenRun | ImportError | NotRun):
            absent[baseline.name] = error.outcome.seen if isinstance(error, NotRun) else str(error)
        elif baseline and baseline.is_foreign:
            raise Verdict(replace(Outcome.of(error), expected=trying(baseline))) from error
        else:
            raise


def measure(case: Case, bench: Bench, budget: Budget, sync: RankSync, absent: dict[str, str]) -> Timings:
    """`absent` has the baselines to leave out, and gains those that cannot run here."""
    cpu = on_cpu(bench.device)
    # A clock is read only when the device is idle.
    finish = (lambda: None) if cpu else gpu_named(bench.device).finish
    with contextlib.ExitStack() as stack:
        peak_field = _reset_peak_memory()
        before = _memory("VmRSS")
        ours = _Contender(stack.enter_context(case.setup(bench, **case.params)), sync, finish)
        peak_memory = max(0, _memory(peak_field) - before)  # before any baseline has added its own

        theirs: dict[Baseline, _Contender] = {}
        for baseline in case.baselines if budget.complete and (cpu or case.gpu) else ():
            if baseline.name not in absent:
                with _excusing(baseline, absent), bench.trial.expecting(trying(baseline)):
                    workload = stack.enter_context(baseline.setup(bench, **case.params))
                    theirs[baseline] = _Contender(workload, sync, finish)

        turns: list[tuple[Baseline | None, _Contender]] = [(None, ours), *theirs.items()]
        longest = max(one.step_seconds * one.steps for _, one in turns)
        rounds = min(_MOST_ROUNDS, max(budget.least_rounds, round(budget.seconds / longest)))
        gc.freeze()  # so that a collection costs the same whatever was imported or set up
        stack.callback(gc.unfreeze)
        singles = (
            max(1, min(_MOST_LATENCIES // rounds, ours.steps // 4))
            if ours.steps > 1 and budget.complete
            else 0
        )
        latencies: list[float] = []
        if budget.in_turns:
            ours.take_turns(case, bench)
        for turn in range(0 if budget.in_turns else rounds):
            latencies += [ours.sample(1) for _ in range(singles)]
            for whose, contender in turns if turn % 2 else reversed(turns):
                with _excusing(whose, absent):
                    contender.samples.append(contender.sample(contender.steps))
        for whose, contender in turns:
            with _excusing(whose, absent):
                contender.verify()
    samples = {baseline.name: one.samples for baseline, one in theirs.items() if baseline.name not in absent}
    return Timings(ours.samples, latencies or ours.samples, samples, absent, peak_memory)


def slowest(ranks: list[Timings]) -> Timings:
    """Each sample as the slowest rank saw it, and the memory of the largest."""

    def largest(series: list[list[float]]) -> list[float]:
        return [max(values) for values in zip(*series, strict=True)]

    return replace(
        ranks[0],
        samples=largest([one.samples for one in ranks]),
        latencies=largest([one.latencies for one in ranks]),
        baselines={name: largest([one.baselines[name] for one in ranks]) for name in ranks[0].baselines},
        peak_memory=max(one.peak_memory for one in ranks),
    )


def _reset_peak_memory() -> str:
    """The field to read later. gVisor keeps no peak, so there it is the memory still held."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return "VmRSS"
    return "VmHWM"


def _memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
