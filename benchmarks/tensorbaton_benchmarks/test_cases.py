"""Each case as a pytest-benchmark test."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pytest

from tensorbaton_conformance.files import write_output
from tensorbaton_conformance.pytest_plugin.options import options_of
from tensorbaton_conformance.pytest_plugin.private import add_timing
from tensorbaton_conformance.pytest_plugin.ranks.hooks import pool_of
from tensorbaton_conformance.results import BrokenRun
from tensorbaton_conformance.runner import Runner

from .benchmark_file import BenchmarkFile
from .cases import CASES, selected_cases
from .running import benchmark_runner, time_case

pytestmark = pytest.mark.tb_once


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    try:
        cases = selected_cases(options_of(metafunc.config))
    except BrokenRun as error:
        pytest.fail(str(error), pytrace=False)
    on_ranks = pytest.mark.ranks(once=True)
    metafunc.parametrize(
        "case_id", [pytest.param(one.id, id=one.id, marks=on_ranks if one.ranks else ()) for one in cases]
    )


@pytest.fixture(scope="session")
def runner(pytestconfig: pytest.Config) -> Iterator[Runner]:
    try:
        made = benchmark_runner(options_of(pytestconfig), pool_of(pytestconfig))
    except BrokenRun as error:
        pytest.exit(str(error))
    with closing(made):
        yield made


@pytest.fixture(scope="session")
def file(runner: Runner, request: pytest.FixtureRequest) -> BenchmarkFile:
    request.config.pluginmanager.register(_Conclusion(made := BenchmarkFile(runner.options)))
    return made


class _Conclusion:
    def __init__(self, file: BenchmarkFile) -> None:
        self._file = file

    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        output_json.update(self._file.failures())

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.INTERRUPTED or hasattr(session.config, "workerinput"):
            return
        if (path := session.config.option.tb_bench_json) and self._file.has_results():
            write_output(path, self._file.as_json())
        if problem := self._file.why_broken():
            pytest.exit(problem, pytest.ExitCode.INTERRUPTED)


def test_case(
    case_id: str, runner: Runner, file: BenchmarkFile, benchmark: Any, request: pytest.FixtureRequest
) -> None:
    benchmark.skipped = True  # another process takes the samples
    outcome = time_case(runner, CASES[case_id])
    entry = file.add(CASES[case_id], outcome)
    if outcome.status.is_failure:
        pytest.fail(outcome.explained(), pytrace=False)
    if entry is None:
        pytest.skip(f"{outcome.status}: {outcome.seen}")
    add_timing(request.config, {**entry, "fullname": request.node.nodeid})
