"""Rounds, each in new interpreters, until every case is settled."""

import itertools
import math
import os
import secrets
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tensorbaton_conformance.results import Outcome, Status
from tensorbaton_conformance.workers.watch import Limits

from ..output.terminal import ProgressReport, log
from ..output.text import counted
from ..verdicts import Growth, SpeedVerdict
from .alternation import Length, Timed, time_round
from .evidence import FEWEST_ROUNDS, Evidence
from .growth import growth
from .sessions import Session
from .survey import Survey

_ROUND_SECONDS = 0.04
_CONTENDED_ROUND_SECONDS = 0.12
_LONG_ROUND_CALLS = 10_000
_PROFILED = Length(0.5, _LONG_ROUND_CALLS, profile=True)
_SPARE_SECONDS = 120


@dataclass
class Contest:
    """One case. Each pair is the old side's and then the new side's."""

    id: str
    files: tuple[Path, Path]
    outcomes: tuple[Outcome, Outcome]
    threshold: Callable[[bool], float]
    """Takes whether the case is contended."""
    apart: str = ""
    """Why the sides cannot be under way together, if so."""
    rounds: list[list[Timed]] = field(default_factory=list)
    unevenness: list[float] = field(default_factory=list)
    """For each long round, how far its ratio is from that of an ordinary turn in its first half."""
    grew: list[Growth] = field(default_factory=list)

    @property
    def comparable(self) -> bool:
        return all(outcome.status is Status.PASSED for outcome in self.outcomes)

    @property
    def skipped(self) -> bool:
        """Whether the new side does not run it, and nothing is lost by that."""
        return self.outcomes[0].status is not Status.PASSED and not self.outcomes[1].status.ran

    @property
    def contended(self) -> bool:
        return 2 * sum(old.contended or new.contended for old, new in self.rounds) > len(self.rounds)

    @property
    def evidence(self) -> Evidence:
        old, new = ([pair[side].mean for pair in self.rounds] for side in (0, 1))
        return Evidence(self.threshold(self.contended), old, new)

    @property
    def length(self) -> Length:
        """Rounds are long for as long as they may hold a stall, or a cost that grows, that a short one would miss."""
        uneven = not self.unevenness or abs(statistics.fmean(self.unevenness)) > self.evidence.threshold / 2
        seconds = _CONTENDED_ROUND_SECONDS if self.contended else _ROUND_SECONDS
        # A case that does not settle is a noisy one.
        seconds *= 2 ** min(3, len(self.rounds) // FEWEST_ROUNDS)
        return Length(seconds, _LONG_ROUND_CALLS if uneven else 0)

    def add(self, old: Timed, new: Timed) -> None:
        self.outcomes = old.outcome, new.outcome
        if not self.comparable:
            return
        if self.length.calls:
            ratios = [after / before for before, after in zip(old.samples, new.samples, strict=False)]
            self.unevenness.append(
                math.log(new.mean / old.mean / statistics.median(ratios[: (len(ratios) + 1) // 2]))
            )
        self.rounds.append([old, new])


def settle(surveys: tuple[Survey, Survey], contests: Sequence[Contest], report: ProgressReport) -> None:
    for number in itertools.count(1):
        if not (open_ := [one for one in contests if one.comparable and not one.evidence.settled]):
            break
        log(f"round {number}: {counted(len(open_), 'case')} to settle")

        def announce(id: str, number: int = number, left: int = len(open_)) -> None:
            report(len(contests) - left, len(contests), f"round {number}: {id}")

        for contest, (old, new) in _round(surveys, open_, number, announce):
            failed = [timed.outcome for timed in (old, new) if timed.outcome.status is not Status.PASSED]
            if failed and not contest.apart:  # each has passed on its own, so they may be in each other's way
                cause = next(
                    (one for one in failed if not one.seen.startswith(("EOFError", "Conn"))), failed[0]
                )
                contest.apart = f"with both under way, one ended in: {cause.seen}"
                contest.rounds.clear()
                contest.unevenness.clear()
            else:
                contest.add(old, new)
    slower = [one for one in contests if one.comparable and one.evidence.verdict is SpeedVerdict.SLOWER]
    sides = surveys[0].side, surveys[1].side
    for contest, pair in _round(
        surveys, slower, 0, lambda id: report(0, len(slower), f"profiling {id}"), _PROFILED
    ):
        seconds = statistics.fmean(contest.evidence.old), statistics.fmean(contest.evidence.new)
        contest.grew = growth(sides, pair, seconds) if all(timed.profiles for timed in pair) else []


def _round(
    surveys: tuple[Survey, Survey],
    contests: Sequence[Contest],
    number: int,
    announce: Callable[[str], None],
    length: Length | None = None,
) -> list[tuple[Contest, list[Timed]]]:
    """Hash seeds and memory layouts alone shift timings. So each round has new interpreters, with one seed."""
    seed = os.environ.get("PYTHONHASHSEED") or str(secrets.randbits(32))
    order = (0, 1) if number % 2 else (1, 0)
    together, apart = ([one for one in contests if bool(one.apart) == wanted] for wanted in (False, True))
    timed: dict[tuple[str, int], Timed] = {}
    for cases, sides in [(together, order), *((apart, (side,)) for side in order)]:
        with ExitStack() as stack:
            sessions = [
                stack.enter_context(
                    Session(
                        surveys[side].side.with_variables(PYTHONHASHSEED=seed),
                        list(dict.fromkeys(one.files[side] for one in cases)),
                    )
                )
                for side in (sides if cases else ())
            ]
            for contest, following in itertools.zip_longest(cases, cases[1:]):
                announce(contest.id)
                limits = surveys[1].limits if contest.apart else _limits(surveys, contest.id)
                next_id = following.id if following else None
                pair = time_round(sessions, contest.id, next_id, length or contest.length, limits)
                timed.update({(contest.id, side): one for side, one in zip(sides, pair, strict=True)})
    return [(one, [timed[one.id, 0], timed[one.id, 1]]) for one in contests]


def _limits(surveys: tuple[Survey, Survey], id: str) -> Limits:
    """A test that waits for the other side cannot be told from one that hangs, but its usual time is known."""
    return Limits(_SPARE_SECONDS * surveys[1].collected.patience + sum(one.seconds[id] for one in surveys))
