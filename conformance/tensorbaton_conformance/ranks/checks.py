"""Runs a conformance check on groups of ranks, and turns what happened on them into one outcome."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..gpu import start_device
from ..harness.options import Options
from ..harness.registry import Check
from ..harness.results import Outcome, Status, Verdict
from ..harness.supervisor import FULL_RUN_FACTOR, remove_files
from ..harness.trial import Trial
from . import launcher
from .crew import CannotStart, Crew
from .crews import Crews
from .rank import Abandoned, Rank
from .run import Account, Limits
from .starting import ForkedCrew

# MPI's ranks spin while they wait, and each is a new interpreter, so more of them are left to a full run.
_MOST_MPI_RANKS_IN_A_QUICK_RUN = 4
_DOZE_SECONDS = 4


class Peer:
    """One rank's part in a check. Its own waits do not go through the implementation."""

    def __init__(self, trial: Trial, rank: Rank, transport: str) -> None:
        self.rank, self.size, self.transport = rank.rank, rank.size, transport
        self.gather, self.meet, self.die = rank.gather, rank.meet, rank.die
        self.announce, self.wait_for, self.happens = rank.announce, rank.wait_for, rank.happens
        self.comm = rank.comm
        self.expected = ""
        self._trial = trial
        self._rank = rank
        self._group: Any = None

    @property
    def group(self) -> Any:
        """Made on first use, which is collective. It is closed after a check that passes."""
        if self._group is None:
            self._group = self.new_group()
        return self._group

    def new_group(self, **settings: Any) -> Any:
        with self.expecting("the ranks to form a group"):
            return self._rank.open_group(self._trial.impl.Group, self.transport, **settings)

    @contextlib.contextmanager
    def expecting(self, expected: str) -> Iterator[None]:
        """Should the block hang, raise or crash, the result says that this was expected."""
        outer, self.expected = self.expected, expected
        self._rank.post(expected)
        yield
        self.expected = outer
        self._rank.post(outer)

    def take_group(self) -> Any:
        """The caller takes on the closing of `group`."""
        group, self._group = self._group, None
        return group

    def leave(self, error: BaseException | None) -> None:
        group = self.take_group()
        if error is None and hasattr(group, "close"):
            with self.expecting("the group to close"):
                group.close()
        elif error is not None and hasattr(group, "__exit__"):
            with contextlib.suppress(Exception):
                group.__exit__(type(error), error, error.__traceback__)


RankFunction = Callable[[Trial, Peer], Any]


@dataclass(frozen=True)
class _PeerJob:
    trial: Trial
    transport: str
    function: RankFunction

    def __call__(self, rank: Rank) -> Any:
        rank.name = f"{self.trial.folder.name}-{rank.size}"  # so that files named after it are removed
        peer = Peer(self.trial, rank, self.transport)
        try:
            start_device(self.trial.options.device)
            rank.post("")  # the clock for hangs runs from here
            value = self.function(self.trial, peer)
            peer.meet()  # a rank that left early would look like a fault to the others
            peer.leave(None)
        except Abandoned as error:
            peer.leave(error)
            raise
        except Exception as error:
            rank.post(Outcome.of(error, peer.expected or "no error"), failed=True)
            peer.leave(error)
            return None
        return value


def run_rank_check(check: Check, trial: Trial) -> None:
    """Over shared memory, on forks of the check's process. Raises a `Verdict` unless the check passes."""
    for size in check.ranks:
        outcome = run_on_forks(check.body, size, trial, check.deadline)
        if outcome.status is not Status.PASSED:
            raise Verdict(outcome)


def run_on_forks(function: RankFunction, size: int, trial: Trial, deadline: float) -> Outcome:
    """Like `run_on_ranks`, over shared memory on forks of this process.

    An implementation that does not survive a fork has not been imported here, so each rank imports it.
    """
    crew = ForkedCrew(size, _PeerJob(trial, "shm", function))
    try:
        return _judge(crew.run(None, size, _limits(deadline, trial, crew)))
    finally:
        crew.kill()


def run_on_crews(check: Check, options: Options, transport: str, crews: Crews) -> Outcome:
    """On the ranks that mpirun gave, or else on MPI ranks that serve one check after another."""
    if crews.given:
        most, reason = crews.given.size, f"mpirun started {crews.given.size}"
    else:
        most = sys.maxsize if options.full else _MOST_MPI_RANKS_IN_A_QUICK_RUN
        reason = "only a full run starts so many through MPI"
    sizes = [size for size in check.ranks if size <= most]
    if not sizes:
        return Outcome(Status.NOT_RUN, seen=f"it needs {min(check.ranks)} ranks, and {reason}")
    for size in sizes:
        outcome = run_on_ranks(
            check.id,
            check.body,
            size,
            options,
            crews,
            transport,
            check.deadline,
            mpi=True,
            among=_MOST_MPI_RANKS_IN_A_QUICK_RUN,
        )
        if outcome.status is not Status.PASSED:
            break
    return outcome


def run_on_ranks(
    id: str,
    function: RankFunction,
    size: int,
    options: Options,
    crews: Crews,
    transport: str,
    deadline: float,
    mpi: bool = False,
    among: int = 0,
) -> Outcome:
    """Runs `function(trial, peer)`, which must pickle, on `size` ranks. The outcome's value lists their results.

    The ranks have a communicator if `mpi` is set or is the transport. They are the first of `among` ranks, so
    that jobs of several sizes can share one start.
    """
    if crews.given and size > crews.given.size:
        return Outcome(Status.NOT_RUN, seen=f"it needs {size} ranks, and mpirun started {crews.given.size}")
    try:
        crew = crews.get(max(size, among), mpi or transport == "mpi")
    except launcher.NoMpi as error:
        return Outcome(Status.NOT_RUN, seen=f"it needs MPI: {error}")
    except (launcher.WrongLauncher, CannotStart) as error:
        return Outcome(Status.FAILED, "the ranks to start", str(error))
    trial = Trial(options, id, Path(tempfile.mkdtemp(prefix="tb-check-")))
    outcome = None
    try:
        outcome = _judge(crew.run(_PeerJob(trial, transport, function), size, _limits(deadline, trial, crew)))
    finally:
        if outcome is None or outcome.status.is_failure or not crew.usable:
            crews.discard(crew)
        remove_files(trial)
    return outcome


def _limits(deadline: float, trial: Trial, crew: Crew) -> Limits:
    patience = trial.options.patience
    whole = deadline * patience * (FULL_RUN_FACTOR if trial.full else 1)
    grace = 0.2 if isinstance(crew, ForkedCrew) else Limits.grace  # forks cost nothing to replace
    return Limits(whole, 1.5 * trial.patience, _DOZE_SECONDS * patience, grace)


def _judge(ran: Account) -> Outcome:
    """The first rank to go wrong gives the verdict; what the others saw is evidence."""
    size = len(ran.endings)
    verdicts = {each.rank: post for each in ran.endings for post in each.posts if isinstance(post, Outcome)}
    troubled = ran.having("died", "raised", "stuck")
    # A death is a cause, even if a rank that noticed it was quicker to speak.
    culprits = [each.rank for each in ran.having("died")] + ran.failed + [each.rank for each in troubled]
    if not culprits:
        if stranded := ran.having("abandoned"):
            seen = f"rank {stranded[0].rank} of {size} waited for ranks that had gone another way"
            return Outcome(Status.FAILED, "the ranks to keep in step", seen)
        return Outcome(Status.PASSED, value=[each.value for each in ran.endings])
    first = ran.endings[culprits[0]]
    if first.rank in verdicts and first.state != "died":
        verdict = verdicts.pop(first.rank)
        if not verdict.status.is_failure:
            return verdict
        verdict = replace(verdict, seen=f"on rank {first.rank} of {size}: {verdict.seen}")
    else:
        status = {"died": Status.CRASHED, "stuck": Status.TIMEOUT}.get(first.state, Status.FAILED)
        doing = next((post for post in reversed(first.posts) if isinstance(post, str)), "")
        headline = first.text.partition("\n")[0]
        verdict = Outcome(status, doing or "the check to finish", f"with {size} ranks, {headline}")
    others = [f"rank {rank} then saw: {other.seen}" for rank, other in verdicts.items()]
    return replace(verdict, evidence="\n".join([verdict.evidence, *others, ran.trouble()]).strip())
