"""Runs cases on one implementation, each in a supervised child process, as the checks are."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from tensorbaton_conformance.harness.host import Host
from tensorbaton_conformance.harness.options import Options
from tensorbaton_conformance.harness.results import Outcome, Status
from tensorbaton_conformance.harness.supervisor import Job
from tensorbaton_conformance.harness.trial import Trial

from .case import Bench, Case
from .cases import CASES
from .on_ranks import measure_on_ranks
from .timing import Effort, Team, Timings, measure

QUICK = Effort(seconds=0.25, least_rounds=7)
THOROUGH = Effort(seconds=2, least_rounds=25)
_DEADLINE_SECONDS = 180


class Runner:
    """`cache` is a folder for what cases would otherwise make again and again."""

    def __init__(self, options: Options, cache: Path, environment: Mapping[str, str] | None = None) -> None:
        self.options = options
        self._cache = cache
        self.host = Host(options, {**_thread_settings(), **(environment or {})})

    def close(self) -> None:
        self.host.close()

    def unsupported(self, case: Case) -> str | None:
        description = self.host.description
        if case.contract not in description.contracts:
            return f"the {case.contract} contract is not offered"
        missing = {f"{case.contract}.{name}" for name in case.needs} - description.capabilities
        return f"needs {', '.join(sorted(missing))}" if missing else None

    def run(self, case: Case, effort: Effort) -> Outcome:
        """If it passes, the outcome's value is the case's `Timings`."""
        if reason := self.unsupported(case):
            return Outcome(Status.UNSUPPORTED, seen=reason)
        timed = functools.partial(_timed, case.id, self._cache, effort)
        return self.host.perform(Job(case.id, _DEADLINE_SECONDS, timed))


def _timed(id: str, cache: Path, effort: Effort, trial: Trial) -> Timings:
    case, bench = CASES[id], Bench(trial, cache, trial.options.implementation)
    return measure_on_ranks(case, bench, effort) if case.ranks else measure(case, bench, effort, Team())


def _thread_settings() -> dict[str, str]:
    """One compute thread per caller for runtimes that read this on import. NumPy's BLAS keeps its default."""
    cores = str(len(os.sched_getaffinity(0)))
    wanted = {"OMP_NUM_THREADS": "1", "MXNET_CPU_WORKER_NTHREADS": cores}
    wanted["OPENBLAS_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", cores)
    return {name: os.environ.get(name, value) for name, value in wanted.items()}
