"""Each check as a pytest test."""

import pytest

from .harness.items import run_as_test, selected_checks
from .harness.registry import Check, load_checks


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # If --tb-only matches nothing, the first item stops the run and says so.
    checks = selected_checks(metafunc.config) or load_checks()
    on_ranks = pytest.mark.ranks(once=True)
    metafunc.parametrize(
        "check", [pytest.param(one, id=one.id, marks=on_ranks if one.ranks else ()) for one in checks]
    )


def test_check(check: Check, request: pytest.FixtureRequest) -> None:
    run_as_test(request, check)
