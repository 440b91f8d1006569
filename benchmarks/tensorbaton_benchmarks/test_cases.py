"""Each case as a pytest-benchmark test."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pytest

from tensorbaton_conformance.harness.implementations import BrokenImplementation
from tensorbaton_conformance.harness.options import Options
from tensorbaton_conformance.harness.results import Outcome
from tensorbaton_conformance.ranks.plugin import crews_of

from .case import Case
from .cases import CASES, selected_cases
from .figures import extra_info
from .runner import QUICK, THOROUGH, Runner


class _Replay:
    """A clock that hands pytest-benchmark the samples which another process took."""

    def __init__(self) -> None:
        self._readings: Iterator[float] = iter(())

    def load(self, samples: list[float]) -> None:
        self._readings = (reading for sample in samples for reading in (0.0, sample))

    def read(self) -> float:
        return next(self._readings)


_clock = _Replay()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    option = metafunc.config.option
    try:
        cases = selected_cases(option.tb_only, option.tb_full, option.tb_device)
    except ValueError as error:
        pytest.fail(str(error), pytrace=False)
    metafunc.parametrize("case_id", [pytest.param(case.id, id=case.id, marks=_marks(case)) for case in cases])


def _marks(case: Case) -> list[pytest.MarkDecorator]:
    on_ranks = [pytest.mark.ranks(once=True)] if case.ranks else []
    return [pytest.mark.benchmark(group=case.name, timer=_clock.read), *on_ranks]


@pytest.fixture(scope="session")
def runner(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Runner]:
    options = Options.of(request.config)
    try:
        runner = Runner(options, tmp_path_factory.mktemp("cache"))
    except (BrokenImplementation, RuntimeError, ValueError) as error:
        request.session.shouldstop = problem = str(error)
    else:
        with closing(runner):
            yield runner
        return
    pytest.fail(problem, pytrace=False)


def test_case(case_id: str, runner: Runner, benchmark: Any, pytestconfig: pytest.Config) -> None:
    case = CASES[case_id]
    outcome = runner.run(case, THOROUGH if runner.options.full else QUICK, crews_of(pytestconfig))
    _require_timings(outcome)
    _clock.load(outcome.value.samples)
    benchmark.extra_info.update(extra_info(case, outcome.value, runner.options))
    benchmark.pedantic(lambda: None, rounds=len(outcome.value.samples))


def _require_timings(outcome: Outcome) -> None:
    if outcome.status.is_failure:
        lines = (f"Expected: {outcome.expected}", f"Seen:     {outcome.seen}", "", outcome.evidence)
        pytest.fail("\n".join(lines).strip(), pytrace=False)
    if not outcome.status.ran:
        pytest.skip(f"{outcome.status}: {outcome.seen}")
