"""`tensorbaton run` end to end, and the benchmark cases for their results alone."""

import json
from pathlib import Path

import pytest

from commands import tensorbaton
from tensorbaton_benchmarks.cases import selected_cases
from tensorbaton_benchmarks.runner import Runner
from tensorbaton_benchmarks.timing import Effort
from tensorbaton_conformance.harness.options import Options


def test_run_checks_benchmarks_and_reports(tmp_path):
    ran = tensorbaton(tmp_path, "run", "--only", "scopes", "--out", "out")
    assert ran.status == 0, ran.output
    bench, check = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("out/results/*.json")))
    assert {one["status"] for one in check["checks"]} == {"passed"}
    assert [one["extra_info"]["id"] for one in bench["benchmarks"]] == ["scopes.name", "scopes.device"]
    page = Path(tmp_path, "out", "index.html").read_text()
    assert "scopes.tasks-do-not-mix" in page
    assert "scopes.device" in page


@pytest.mark.parametrize(("implementation", "least"), [("reference", 20), ("minimal", 12)])
def test_default_cases_run_and_get_the_right_results(implementation, least, tmp_path):
    runner = Runner(Options(implementation), tmp_path)
    try:
        cases = [case for case in selected_cases((), full=False) if not runner.unsupported(case)]
        outcomes = {case.id: runner.run(case, Effort(0, 1, complete=False)) for case in cases}
    finally:
        runner.close()
    assert len(outcomes) >= least
    assert {id: outcome.seen for id, outcome in outcomes.items() if outcome.status != "passed"} == {}
