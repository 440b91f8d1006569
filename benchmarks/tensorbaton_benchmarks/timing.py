"""Times a case and its rivals in turn, in short samples, so that a drifting machine treats all alike."""

import contextlib
import gc
import itertools
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tensorbaton_conformance.gpu import gpu_named, on_cpu
from tensorbaton_conformance.harness.implementations import BrokenImplementation
from tensorbaton_conformance.harness.results import NotRun

from .case import Bench, Case, Workload

DEADLINE_SECONDS = 180
_SAMPLE_SECONDS = 0.002
_WARM_UP_SECONDS = 0.01
_MOST_ROUNDS = 500
_MOST_LATENCIES = 2000


@dataclass(frozen=True)
class Effort:
    seconds: float
    """About how long to time each contender."""
    least_rounds: int
    complete: bool = True
    """Whether to time the rivals and single steps too."""


@dataclass(frozen=True)
class Team:
    """How the ranks of a case keep in step. The default is one process on its own."""

    barrier: Callable[[], object] = lambda: None
    largest: Callable[[float], float] = lambda value: value


@dataclass(frozen=True)
class Timings:
    """In seconds per operation."""

    samples: list[float]
    latencies: list[float]
    """Of single steps, where a sample is the mean of many."""
    rivals: dict[str, list[float]]
    absent: dict[str, str]
    """The rivals that cannot run here, and why."""
    peak_memory: int
    hosts: int = 1


class _Contender:
    def __init__(self, workload: Workload, team: Team, finish: Callable[[], object]) -> None:
        self._workload = workload
        self._team = team
        self._finish = finish
        self.samples: list[float] = []
        self.verify()
        # Every rank must arrive at the same counts, so each decision rests on the slowest one's time.
        self.steps = 1
        while (seconds := team.largest(self.time(self.steps))) < _WARM_UP_SECONDS:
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
            self._team.barrier()
            repeats = itertools.repeat(None, batch)
            began = time.perf_counter()
            for _ in repeats:
                step()
            self._finish()
            seconds += time.perf_counter() - began
        return seconds

    def sample(self, steps: int) -> float:
        return self.time(steps) / (steps * self._workload.operations)


def measure(case: Case, bench: Bench, effort: Effort, team: Team) -> Timings:
    cpu = on_cpu(bench.device)
    # A clock is read only when the device is idle.
    finish = (lambda: None) if cpu else gpu_named(bench.device).finish
    with contextlib.ExitStack() as stack:
        peak_field = _reset_peak_memory()
        before = _memory("VmRSS")
        ours = _Contender(stack.enter_context(case.setup(bench, **case.params)), team, finish)
        peak_memory = max(0, _memory(peak_field) - before)  # before any rival has added its own

        rivals, absent = {}, {}
        for rival in case.rivals if effort.complete and (cpu or case.gpu) else ():
            try:
                workload = stack.enter_context(rival.setup(bench, **case.params))
            except (BrokenImplementation, ImportError, NotRun) as error:
                absent[rival.name] = error.outcome.seen if isinstance(error, NotRun) else str(error)
            else:
                rivals[rival.name] = _Contender(workload, team, finish)

        everyone = [ours, *rivals.values()]
        longest = max(one.step_seconds * one.steps for one in everyone)
        rounds = min(_MOST_ROUNDS, max(effort.least_rounds, round(effort.seconds / longest)))
        gc.freeze()  # so that a collection costs the same whatever was imported or set up
        stack.callback(gc.unfreeze)
        singles = (
            max(1, min(_MOST_LATENCIES // rounds, ours.steps // 4))
            if ours.steps > 1 and effort.complete
            else 0
        )
        latencies: list[float] = []
        for turn in range(rounds):
            latencies += [ours.sample(1) for _ in range(singles)]
            for contender in everyone if turn % 2 else reversed(everyone):
                contender.samples.append(contender.sample(contender.steps))
        for contender in everyone:
            contender.verify()
    theirs = {name: one.samples for name, one in rivals.items()}
    return Timings(ours.samples, latencies or ours.samples, theirs, absent, peak_memory)


def slowest(ranks: list[Timings]) -> Timings:
    """Each sample as the slowest rank saw it, and the memory of the largest."""

    def largest(series: list[list[float]]) -> list[float]:
        return [max(values) for values in zip(*series, strict=True)]

    return Timings(
        largest([one.samples for one in ranks]),
        largest([one.latencies for one in ranks]),
        {name: largest([one.rivals[name] for one in ranks]) for name in ranks[0].rivals},
        ranks[0].absent,
        max(one.peak_memory for one in ranks),
        ranks[0].hosts,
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
