"""The jobs that the runner gives the fork server and its workers, and the outcome that their results add up to."""

import functools
import gc
import importlib
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..description import Description, describe
from ..gpu import start_device
from ..loading import load_implementation
from ..options import Options
from ..results import BrokenRun, Outcome, Status
from ..workers.agent import Abandoned, Job, Rank
from ..workers.handle import whereabouts
from ..workers.watch import JobResult, Limits
from ..workers.worker_set import WorkerSet
from . import expecting
from .peer import Peer
from .trial import Trial


def describe_safely(name: str, server: Rank) -> Description | BrokenRun:
    try:
        return describe(name)
    except BrokenRun as error:
        return error


def import_cupy(server: Rank) -> None:
    importlib.import_module("cupy")  # once for all checks; it does not start CUDA


def start_up(options: Options, rank: Rank) -> None:
    """All that may sleep for seconds, before anyone watches for a hang."""
    rank.say_doing("the implementation to import")
    load_implementation(options.implementation)
    start_device(options.device)


def perform(function: Callable[..., Any], transport: str | None, trial: Trial, rank: Rank) -> Any:
    expecting.report_to(rank.say_doing)
    threading.excepthook = functools.partial(_report_death, rank, os.getpid())
    peer = Peer(trial, rank, transport) if transport else None
    try:
        if peer is None:
            return function(trial)
        value = function(trial, peer)
        peer.meet()  # a rank that left early would look like a fault to the others
        peer.leave(None)
        return value
    except BaseException as error:
        if not isinstance(error, Abandoned):
            rank.post(Outcome.of(error, expecting.broken_by(error)), failed=True)
        if peer:
            peer.leave(error)
        if isinstance(error, Abandoned):
            raise
        return None
    finally:
        if peer is None:
            gc.collect()  # the process is about to be killed, so finalizers get their chance now


def _report_death(rank: Rank, pid: int, death: threading.ExceptHookArgs) -> None:
    """The suite's own threads catch everything, so this one is the implementation's."""
    if os.getpid() == pid and death.exc_value is not None and death.exc_type is not SystemExit:
        expected = f"the implementation's thread {getattr(death.thread, 'name', '')!r} not to die"
        rank.post(Outcome.of(death.exc_value, expected), failed=True)


def outcome_of(workers: WorkerSet, job: Job, limits: Limits, size: int, on_ranks: bool) -> Outcome:
    ran = workers.run(job, limits, size)
    outcome = _first_fault(ran, on_ranks)
    if not outcome.status.is_failure:
        return outcome
    handles = [handle for handle in workers.handles[:size] if not handle.gone()]
    if outcome.status is Status.TIMEOUT and not outcome.evidence:
        stacks = whereabouts(handles)
    else:
        stacks = [handle.read_stacks() for handle in handles]  # of their children that crashed
    return replace(
        outcome, evidence="\n".join([outcome.evidence, *filter(None, stacks)]).strip() + workers.output()
    )


def _first_fault(ran: JobResult, on_ranks: bool) -> Outcome:
    """The first rank to go wrong gives the verdict; what the others saw is evidence."""
    size = len(ran.ranks)
    said: dict[int, Outcome] = {one.rank: one.posts[0] for one in ran.ranks if one.posts}
    # A death is a cause, even if a rank that noticed it was quicker to speak.
    culprits = [one.rank for one in ran.having("died")] + ran.failed + [one.rank for one in ran.troubled()]
    if not culprits:
        if stranded := ran.having("abandoned"):
            seen = f"rank {stranded[0].rank} of {size} waited for ranks that had gone another way"
            return Outcome(Status.FAILED, "the ranks to keep in step", seen)
        return Outcome(Status.PASSED, value=[one.value for one in ran.ranks])
    first = ran.ranks[culprits[0]]
    if first.rank in said and first.state != "died":
        outcome = said.pop(first.rank)
        if not outcome.status.is_failure or not on_ranks:
            return outcome
        outcome = replace(outcome, seen=f"on rank {first.rank} of {size}: {outcome.seen}")
    else:
        status = {"died": Status.CRASHED, "stuck": Status.TIMEOUT}.get(first.state, Status.FAILED)
        who = f"with {size} ranks, rank {first.rank}" if on_ranks else "its process"
        outcome = Outcome(status, first.doing or "the check to finish", f"{who} {first.trouble}")
    others = [f"rank {rank} then saw: {other.seen}" for rank, other in said.items()]
    trouble = ran.trouble() if on_ranks else first.evidence
    return replace(outcome, evidence="\n".join([outcome.evidence, *others, trouble]).strip())
