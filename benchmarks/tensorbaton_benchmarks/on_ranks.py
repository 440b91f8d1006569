"""Timing a case on a group of ranks, which agree on every count and report the slowest of them."""

import functools
import socket
from dataclasses import replace
from pathlib import Path

from tensorbaton_conformance.gpu import on_cpu
from tensorbaton_conformance.harness.options import Options
from tensorbaton_conformance.harness.results import NotRun, Outcome, Status
from tensorbaton_conformance.harness.trial import Trial
from tensorbaton_conformance.ranks import launcher
from tensorbaton_conformance.ranks.checks import Peer, run_on_forks, run_on_ranks
from tensorbaton_conformance.ranks.crews import Crews

from .case import Bench, Case
from .cases import CASES
from .timing import DEADLINE_SECONDS, Effort, Team, Timings, measure, slowest


def measure_on_new_ranks(case: Case, effort: Effort, cache: Path, trial: Trial) -> Outcome:
    """MPI starts the ranks if the case or one of its rivals needs it. Forks are quicker to come by."""
    if case.params["transport"] != "mpi" and not (
        effort.complete and on_cpu(trial.options.device) and _has_mpi()
    ):
        job = functools.partial(_measure_on_rank, case.id, effort, cache)
        return _of_the_slowest(run_on_forks(job, case.ranks, trial, DEADLINE_SECONDS))
    crews = Crews()
    try:
        return measure_on_crews(case, effort, cache, trial.options, crews)
    finally:
        crews.dismiss()


def measure_on_crews(case: Case, effort: Effort, cache: Path, options: Options, crews: Crews) -> Outcome:
    job = functools.partial(_measure_on_rank, case.id, effort, cache)
    transport = str(case.params["transport"])
    return _of_the_slowest(
        run_on_ranks(case.id, job, case.ranks, options, crews, transport, DEADLINE_SECONDS, mpi=True)
    )


def _has_mpi() -> bool:
    try:
        return bool(launcher.launch_command(None))
    except (launcher.NoMpi, launcher.WrongLauncher):
        return False


def _measure_on_rank(id: str, effort: Effort, cache: Path, trial: Trial, peer: Peer) -> Timings:
    hosts = len(set(peer.gather(socket.gethostname())))
    if hosts > 1 and peer.transport == "shm":
        raise NotRun("shared memory does not reach across hosts: use --tb-transport mpi")

    def largest(value: float) -> float:
        return float(max(peer.gather(value)))

    # The group's own barrier, where it has one, lets the ranks go closer together than the harness's can.
    team = Team(getattr(peer.group, "barrier", peer.meet), largest)
    bench = Bench(trial, cache, trial.options.implementation, peer)
    return replace(measure(CASES[id], bench, effort, team), hosts=hosts)


def _of_the_slowest(outcome: Outcome) -> Outcome:
    return replace(outcome, value=slowest(outcome.value)) if outcome.status is Status.PASSED else outcome
