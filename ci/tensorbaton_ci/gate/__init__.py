"""The live regression gate: old and new in turn, in fresh processes, on one machine."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tensorbaton_benchmarks.cases import selected_cases
from tensorbaton_conformance.harness.options import Options
from tensorbaton_conformance.settings import load_settings

from ..policy import Policy
from ..verdicts import Comparison
from .alternation import Side, alternate
from .benchmark_file import write_benchmark_file
from .evidence import Evidence
from .git_sides import sides_at


def run_gate(
    options: Options, only: Sequence[str], against: str | None, ref: str | None, json_path: Path | None
) -> Comparison:
    """Compare `options.implementation` with the implementation `against`, or else with itself at `ref`."""
    settings = load_settings()
    policy = Policy.from_settings(settings)
    cases = selected_cases(only, options.full, options.device)
    evidence = [Evidence(case, policy.threshold(case.id, case.contended)) for case in cases]
    with tempfile.TemporaryDirectory(prefix="tb-gate-") as name:
        folder = Path(name)
        if against is not None:
            old, new = Side.of(replace(options, implementation=against), folder), Side.of(options, folder)
        else:
            old, new = sides_at(str(ref), options, folder, settings.get("build"))
        alternate(old, new, evidence)

    evidence = [one for one in evidence if one.offered_by_old or one.offered_by_new]
    warnings = []
    # Two implementations may well offer different things. A later commit may not drop one unnoticed.
    if against is not None and (left_out := [one.case.id for one in evidence if not one.offered_by_new]):
        warnings.append(f"{options.implementation} cannot run, so not compared: {', '.join(left_out)}")
        evidence = [one for one in evidence if one.offered_by_new]
    if not any(one.ratios or one.new_failure for one in evidence):
        causes = [f": {one.old_failure}" for one in evidence if one.old_failure]
        raise ValueError(f"no case ran on both sides{causes[0] if causes else ''}")
    if json_path:
        write_benchmark_file(json_path, evidence, options)
    return Comparison(old.origin, new.origin, [one.conclusion() for one in evidence], warnings)
