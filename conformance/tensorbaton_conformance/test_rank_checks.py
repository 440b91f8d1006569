"""The checks that run on several ranks, one pytest item each."""

import pytest

from .harness.items import run_as_test, selected_checks
from .harness.registry import Check


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    checks = [one for one in selected_checks(metafunc.config) if one.ranks]
    metafunc.parametrize("check", [pytest.param(one, id=one.id) for one in checks])


@pytest.mark.ranks(once=True)
def test_rank_check(check: Check, request: pytest.FixtureRequest) -> None:
    run_as_test(request, check)
