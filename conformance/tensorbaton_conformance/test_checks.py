"""The checks that need no ranks, one pytest item each."""

import pytest

from .harness.items import run_as_test, selected_checks
from .harness.registry import Check, load_checks


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # If --tb-only matches nothing, the first item stops the run and says so.
    checks = selected_checks(metafunc.config) or load_checks()
    metafunc.parametrize("check", [pytest.param(one, id=one.id) for one in checks if not one.ranks])


def test_check(check: Check, request: pytest.FixtureRequest) -> None:
    run_as_test(request, check)
