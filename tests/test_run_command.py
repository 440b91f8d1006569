"""`tensorbaton run` end to end, and the benchmark cases for their results alone."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from commands import tensorbaton
from tensorbaton_benchmarks.cases import selected_cases
from tensorbaton_benchmarks.running import benchmark_runner, time_case
from tensorbaton_benchmarks.timing import Budget
from tensorbaton_conformance.options import Options


def test_run_checks_benchmarks_and_reports(tmp_path):
    ran = tensorbaton(tmp_path, "run", "--only", "scopes", "--out", "out")
    assert ran.status == 0, ran.output
    bench, check = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("out/results/*.json")))
    assert {one["status"] for one in check["checks"]} == {"passed"}
    assert [one["extra_info"]["id"] for one in bench["benchmarks"]] == ["scopes.name", "scopes.device"]
    page = Path(tmp_path, "out", "index.html").read_text()
    assert "scopes.tasks-do-not-mix" in page
    assert "scopes.device" in page


@pytest.mark.parametrize(("implementation", "least"), [("reference", 18), ("minimal", 10)])
def test_default_cases_run_and_get_the_right_results(implementation, least, tmp_path):
    options = Options(implementation)
    with closing(benchmark_runner(options)) as runner:
        outcomes = {
            case.id: time_case(runner, case, Budget(0, 1, complete=False)) for case in selected_cases(options)
        }
    assert sum(outcome.status == "passed" for outcome in outcomes.values()) >= least
    assert {id: outcome.seen for id, outcome in outcomes.items() if outcome.status.is_failure} == {}
