"""The live regression gate: old and new in turn, in fresh processes, on one machine."""

from dataclasses import asdict, replace
from pathlib import Path

from tensorbaton_benchmarks.benchmark_file import BenchmarkFile
from tensorbaton_benchmarks.cases import selected_cases
from tensorbaton_conformance.files import write_output
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import Outcome, Status
from tensorbaton_conformance.runner import why_broken
from tensorbaton_conformance.settings import load_settings
from tensorbaton_conformance.workers.forking import ForkServer
from tensorbaton_conformance.workers.tree import Surroundings

from ..policy import Policy
from ..verdicts import Comparison
from .alternation import Side, alternate
from .evidence import Evidence
from .git_sides import sides_at


def run_gate(options: Options, against: str | None, ref: str | None, json_path: Path | None) -> Comparison:
    """Compare `options.implementation` with the implementation `against`, or else with itself at `ref`."""
    settings = load_settings()
    policy = Policy.from_settings(settings)
    evidence = [Evidence(case, policy.threshold(case.id, case.contended)) for case in selected_cases(options)]
    keeper = ForkServer(Surroundings())  # for its folder, which goes however this process ends
    try:
        folder = keeper.folder
        if against is not None:
            old, new = Side.of(replace(options, implementation=against), folder), Side.of(options, folder)
        else:
            old, new = sides_at(str(ref), options, folder, settings.get("build"))
        alternate(old, new, evidence)
    finally:
        keeper.kill()

    either = {one.case.id: one.last_old if one.offered_by_old else one.last_new for one in evidence}
    if problem := why_broken(options.only, {id: (one.status, one.seen) for id, one in either.items()}):
        raise ValueError(problem)
    evidence = [one for one in evidence if one.offered_by_old or one.offered_by_new]
    warnings = []
    # Two implementations may well offer different things. A later commit may not drop one unnoticed.
    if against is not None and (left_out := [one.case.id for one in evidence if not one.offered_by_new]):
        warnings.append(f"{options.implementation} cannot run, so not compared: {', '.join(left_out)}")
        evidence = [one for one in evidence if one.offered_by_new]
    if not any(
        one.ratios or one.last_new.status is not Status.PASSED or one.last_old.status.is_failure
        for one in evidence
    ):
        causes = [f": {one.conclusion().note}" for one in evidence]
        raise ValueError(f"no case ran on both sides{causes[0] if causes else ''}")
    if json_path:
        _write_new_side(json_path, evidence, options)
    undecided = any(one.last_old.status.is_failure for one in evidence)
    return Comparison(
        old.origin, new.origin, [one.conclusion() for one in evidence], warnings, undecided=undecided
    )


def _write_new_side(path: Path, evidence: list[Evidence], options: Options) -> None:
    file = BenchmarkFile(options)
    for one in evidence:
        outcome = one.last_new
        if outcome.status is Status.PASSED:
            samples = [sample for timings in one.new for sample in timings.samples]
            outcome = Outcome(Status.PASSED, value=replace(one.new[0], samples=samples, latencies=samples))
        if entry := file.add(one.case, outcome):
            entry["extra_info"]["gate"] = asdict(one.conclusion())
            del entry["extra_info"]["latency"]  # the gate does not time single calls
    write_output(path, file.as_json())
