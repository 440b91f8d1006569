"""Each check as a pytest test."""

import pytest

from .workers import unsupported_system

if problem := unsupported_system():
    pytest.exit(problem)

from .pytest_plugin.checks import parametrize as pytest_generate_tests
from .pytest_plugin.checks import run_as_test
from .registry import Check

__all__ = ["pytest_generate_tests"]
pytestmark = pytest.mark.tb_once


def test_check(check: Check, request: pytest.FixtureRequest) -> None:
    run_as_test(request, check)
