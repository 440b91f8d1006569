"""Times two sides in turn until every case is settled."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tensorbaton_benchmarks.runner import Runner
from tensorbaton_benchmarks.timing import Effort
from tensorbaton_conformance.harness.implementations import BrokenImplementation
from tensorbaton_conformance.harness.options import Options
from tensorbaton_conformance.harness.results import Outcome, Status

from ..progress import progress
from .evidence import Evidence

# Short, so that the two sides meet the machine in the same state. Certainty comes from more rounds.
_EFFORT = Effort(seconds=0.06, least_rounds=3, complete=False)


@dataclass
class Side:
    options: Options
    cache: Path
    origin: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(options: Options, cache: Path) -> "Side":
        side = Side(options, cache)
        with closing(side.start()) as runner:
            side.origin = f"{options.implementation} from {runner.host.description.file}"
        return side

    def start(self) -> Runner:
        try:
            return Runner(self.options, self.cache, self.environment)
        except BrokenImplementation as error:
            raise ValueError(f"{self.origin}: {error}" if self.origin else str(error)) from None


def alternate(old: Side, new: Side, evidence: Sequence[Evidence]) -> None:
    """Each round has new interpreters, since their hash seeds and memory layouts alone shift timings."""
    with progress("Comparing") as report:
        for number in itertools.count(1):
            if not (unsettled := [one for one in evidence if not one.settled]):
                return
            with closing(old.start()) as before, closing(new.start()) as after:
                for one in unsettled:
                    report(
                        sum(each.settled for each in evidence),
                        len(evidence),
                        f"round {number}: {one.case.id}",
                    )
                    order = (before, after) if number % 2 else (after, before)
                    outcomes = {runner: runner.run(one.case, _EFFORT) for runner in order}
                    _note(one, outcomes[before], outcomes[after])


def _note(evidence: Evidence, old: Outcome, new: Outcome) -> None:
    evidence.offered_by_old, evidence.offered_by_new = old.status.ran, new.status.ran
    evidence.old_failure, evidence.new_failure = _failure(old), _failure(new)
    for timings, outcome in ((evidence.old, old), (evidence.new, new)):
        if outcome.status is Status.PASSED:
            timings.append(outcome.value)


def _failure(outcome: Outcome) -> str:
    if outcome.status.is_failure:
        return f"{outcome.status}; expected {outcome.expected}; seen: {outcome.seen}"
    return "" if outcome.status.ran else f"{outcome.status}; {outcome.seen}"
