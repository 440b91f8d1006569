"""The suite's own test: it finds each planted bug, and accuses no correct implementation."""

from contextlib import closing

import pytest

from planted import planted_bugs
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import find_check
from tensorbaton_conformance.suite import Suite

BUGS = planted_bugs()


@pytest.mark.parametrize("bug", BUGS)
def test_the_named_checks_catch(bug):
    with closing(Suite(Options(bug))) as suite:
        results = [suite.run(find_check(id)) for id in BUGS[bug]]
    assert results
    assert [(one.id, one.status, one.detail) for one in results if not one.status.is_failure] == []
