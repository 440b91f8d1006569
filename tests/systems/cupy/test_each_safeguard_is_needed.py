"""Takes each synchronisation out of a copy of the library, and expects a test on the stand-in to fail."""

from pathlib import Path

import pytest

import stand_in
from gpu_safeguards import CAUGHT_BY_CHECKS, REMOVALS, assert_check_fails_without, run_without

TESTS = Path(__file__).parents[2] / "cuda"


@pytest.mark.parametrize("row", REMOVALS, ids=lambda row: row[1])
def test_removing_it_fails_a_test(tmp_path, row):
    *change, test = row
    (holder,) = (path for path in TESTS.glob("test_*.py") if test in path.read_text())
    command = "pytest", "-qx", "-p", "no:cacheprovider", "-p", "no:benchmark", holder, "-k", test
    assert "AssertionError" in run_without(tmp_path, [stand_in.FOLDER], *change, *command)


@pytest.mark.parametrize("row", CAUGHT_BY_CHECKS, ids=lambda row: row[-1])
def test_removing_it_fails_a_check(tmp_path, row):
    assert_check_fails_without(tmp_path, [stand_in.FOLDER], *row)
