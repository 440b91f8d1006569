"""Cases as tasks of the runner that also runs the checks."""

import functools
import os
import shutil
import socket
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tensorbaton_conformance.checks import SHARED_MEMORY, NotRun, Trial
from tensorbaton_conformance.devices import device_skip_reason
from tensorbaton_conformance.gpu import on_cpu
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import Outcome, Status
from tensorbaton_conformance.runner import Runner, Task
from tensorbaton_conformance.trial.peer import Peer
from tensorbaton_conformance.workers.pool import RankPool

from .case import Bench, Case
from .cases import CASES
from .timing import Budget, RankSync, Timings, measure, slowest, trying

_DEADLINE_SECONDS = 180
_QUICK = Budget(seconds=0.25, least_rounds=7)
_THOROUGH = Budget(seconds=2, least_rounds=25)


def benchmark_runner(
    options: Options, pool: RankPool | None = None, environment: Mapping[str, str] = {}
) -> Runner:
    """With one compute thread per caller for runtimes that read that on import. NumPy's BLAS keeps its default."""
    cores = str(len(os.sched_getaffinity(0)))
    wanted = {"OMP_NUM_THREADS": "1", "MXNET_CPU_WORKER_NTHREADS": cores}
    wanted["OPENBLAS_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", cores)
    return Runner(
        options, pool, {**{name: os.environ.get(name, wanted[name]) for name in wanted}, **environment}
    )


def time_case(runner: Runner, case: Case, budget: Budget | None = None, cache: Path | None = None) -> Outcome:
    """If it passes, the outcome's value is its `Timings`. `cache` can share what cases make between runners."""
    options, about = runner.options, runner.description
    budget = budget or (_THOROUGH if options.full else _QUICK)
    transport, usual = case.params.get("transport"), options.transport_for(about.capabilities)
    # A full run that names no transport times both, and so does one that names the case.
    both = not options.asked_transport and (options.full or case.id in options.only)
    if case.contract in about.contracts:
        if transport not in (None, usual) and not both:
            return Outcome(Status.UNSUPPORTED, seen=f"this run is over {usual}")
        if reason := device_skip_reason(case.id, (), case.gpu, options.device, about):
            return reason
    absent: dict[str, str] = {}
    task = Task(
        case.id,
        functools.partial(_measure, case.id, budget, cache, absent),
        _DEADLINE_SECONDS,
        needs=[f"{case.contract}.{name}" for name in case.needs],
        sizes=[case.ranks] if case.ranks else [],
        transport=str(transport) if case.ranks else None,
        # A peer on ranks needs a communicator. Without one, forks are quicker to come by.
        mpi=bool(case.ranks) and budget.complete and on_cpu(options.device) and runner.pool.has_mpi(),
    )
    while True:
        outcome = runner.run(task)
        peers = [one.name for one in case.baselines if one.is_foreign and outcome.expected == trying(one)]
        if not peers or peers[0] in absent:
            break
        absent[peers[0]] = outcome.seen  # it hung or crashed, which is not the case's failure
    return replace(outcome, value=slowest(outcome.value)) if outcome.status is Status.PASSED else outcome


def _measure(
    id: str,
    budget: Budget,
    cache: Path | None,
    absent: dict[str, str],
    trial: Trial,
    peer: Peer | None = None,
) -> Timings:
    case = CASES[id]
    bench = Bench(trial, cache or trial.folder.parent, trial.options.implementation, peer)
    together = peer.gather if peer else lambda value: [value]
    free = min(together(shutil.disk_usage(SHARED_MEMORY).free))
    if case.shared_bytes > free and on_cpu(bench.device):
        raise NotRun(
            f"it needs {case.shared_bytes >> 20} MiB in {SHARED_MEMORY}, which has {free >> 20} MiB free"
        )
    if peer is None:
        return measure(case, bench, budget, RankSync(), absent)
    hosts = len(set(peer.gather(socket.gethostname())))
    if hosts > 1 and peer.transport == "shm":
        raise NotRun("shared memory does not reach across hosts: use --tb-transport mpi")
    # The group's own barrier, where it has one, lets the ranks go closer together than the harness's can.
    sync = RankSync(getattr(peer.group, "barrier", peer.meet), lambda value: max(together(value)))
    return replace(
        measure(case, bench, budget, sync, absent), hosts=hosts, oversubscribed=peer.oversubscribed()
    )
