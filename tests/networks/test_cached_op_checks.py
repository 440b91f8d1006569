"""The cached op checks accuse no correct implementation. The minimal example's own test covers the core."""

from contextlib import closing

import pytest

from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import load_checks
from tensorbaton_conformance.results import Status
from tensorbaton_conformance.suite import Suite

CHECKS = load_checks(["cached_op"])


@pytest.mark.parametrize(
    ("implementation", "checks"),
    [
        ("sound", [check for check in CHECKS if check.needs]),
        ("one_at_a_time", [check for check in CHECKS if "cached_op.static" in check.needs]),
    ],
)
def test_a_correct_op_passes_what_it_claims(implementation, checks):
    with closing(Suite(Options(f"planted.cached_op.{implementation}"))) as suite:
        results = [suite.run(check) for check in checks]
    assert results
    assert [(one.id, one.detail) for one in results if one.status is not Status.PASSED] == []
