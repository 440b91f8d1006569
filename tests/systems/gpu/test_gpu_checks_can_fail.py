"""A check that holds a write back means something only if the reader can be quicker than that."""

import sys

import pytest

from gpu_safeguards import CAUGHT_BY_CHECKS, assert_check_fails_without


@pytest.mark.parametrize("row", CAUGHT_BY_CHECKS, ids=lambda row: row[-1])
def test_without_its_safeguard_the_check_fails(tmp_path, row):
    assert_check_fails_without(tmp_path, sys.path, *row)
