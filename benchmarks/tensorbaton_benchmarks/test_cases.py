"""Each case as a pytest-benchmark test."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest

from tensorbaton_conformance.conclusion import listed
from tensorbaton_conformance.files import write_output
from tensorbaton_conformance.pytest_plugin.options import options_of
from tensorbaton_conformance.pytest_plugin.private import add_timing, only_arguments
from tensorbaton_conformance.pytest_plugin.ranks.hooks import pool_of
from tensorbaton_conformance.pytest_plugin.results import narrowed_unasked
from tensorbaton_conformance.results import BrokenRun
from tensorbaton_conformance.runner import Runner

from .benchmark_file import BenchmarkFile, failures
from .cases import CASES, selected_cases
from .running import benchmark_runner, time_case
from .timing import Budget
from .turns import OUTCOME, gate_settings

_IN_TURNS = Budget(0, 0, complete=False, in_turns=True)

pytestmark = pytest.mark.tb_once


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    try:
        cases = selected_cases(options_of(metafunc.config))
    except BrokenRun as error:
        pytest.fail(str(error), pytrace=False)
    if not gate_settings():  # the gate sees to that itself
        metafunc.config.pluginmanager.register(_Narrowing([case.id for case in cases]))
    on_ranks = pytest.mark.ranks(once=True)
    metafunc.parametrize(
        "case_id", [pytest.param(one.id, id=one.id, marks=on_ranks if one.ranks else ()) for one in cases]
    )


class _Narrowing:
    """Fails a run from which pytest's settings, its environment or a plugin took cases away."""

    def __init__(self, ids: list[str]) -> None:
        self._ids = ids

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        config, option = session.config, session.config.option
        kept = {item.name for item in session.items}
        missing = (
            [id for id in self._ids if f"test_case[{id}]" not in kept] if narrowed_unasked(config) else []
        )
        if option.benchmark_skip and not (option.benchmark_only or only_arguments(config).benchmark_skip):
            missing = self._ids
        well = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if missing and well and not option.collectonly:
            advice = "Choose cases with --tb-only, or with pytest's arguments and not its settings"
            # pytest shows this, and xdist passes it on from a worker.
            session.shouldfail = f"pytest did not run {listed(missing)}. {advice}"
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        return (yield)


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
    made = BenchmarkFile(runner.options)
    if not gate_settings():
        request.config.pluginmanager.register(_Conclusion(made))
    return made


class _Conclusion:
    def __init__(self, file: BenchmarkFile) -> None:
        self._file = file

    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        output_json["tensorbaton"] = failures(self._file.outcomes, self._file.options)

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
    if gate := gate_settings():
        outcome = time_case(runner, CASES[case_id], _IN_TURNS, Path(gate["cache"]))
        request.node.user_properties.append((OUTCOME, outcome))
    else:
        outcome = time_case(runner, CASES[case_id])
    entry = file.add(CASES[case_id], outcome)
    if outcome.status.is_failure:
        pytest.fail(outcome.explained(), pytrace=False)
    if entry is None:
        pytest.skip(f"{outcome.status}: {outcome.seen}")
    add_timing(request.config, {**entry, "fullname": request.node.nodeid})
