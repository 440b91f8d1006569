"""Times two sides in turn until every case is settled."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tensorbaton_benchmarks.running import benchmark_runner, time_case
from tensorbaton_benchmarks.timing import Budget
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import BrokenRun
from tensorbaton_conformance.runner import Runner

from ..output.terminal import progress
from .evidence import Evidence

# Short, so that the two sides meet the machine in the same state. Certainty comes from more rounds.
_BUDGET = Budget(seconds=0.06, least_rounds=3, complete=False)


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
            side.origin = f"{options.implementation} from {runner.description.files[0]}"
        return side

    def start(self) -> Runner:
        try:
            return benchmark_runner(self.options, environment=self.environment)
        except BrokenRun as error:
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
                    outcomes = {runner: time_case(runner, one.case, _BUDGET, new.cache) for runner in order}
                    one.add_round(outcomes[before], outcomes[after])
