import numpy as np
import pytest

from tensorbaton_conformance.checks import Violation, expect_close, expect_equal, expect_raises


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (np.ones(1), np.ones(3)),
        (np.ones(3), 1),
        (None, np.ones(3)),
        ([1], [1, 2]),
        ({"a": 1, "b": 2}, {"a": 1}),
        ((1, [np.arange(3)]), (1, [np.arange(1, 4)])),
    ],
)
def test_unequal_values_are_told_apart(seen, expected):
    with pytest.raises(Violation):
        expect_equal(seen, expected, "it")


def test_a_nan_is_not_close_and_its_place_is_named():
    with pytest.raises(Violation, match=r"1 of 3 elements differ, first at \[1\]: nan"):
        expect_close([1.0, np.nan, 1.000001], np.ones(3), "it")


@pytest.mark.parametrize("seen", [[0.0, 1.0], [-np.inf, 1.0], [np.inf, 2.0]])
def test_an_infinity_is_close_only_to_itself_and_excuses_nothing(seen):
    expect_close([np.inf, 1.0], [np.inf, 1.0], "the values")
    with pytest.raises(Violation):
        expect_close(seen, [np.inf, 1.0], "the values")


def test_unsigned_values_may_be_close_from_below():
    expect_close(np.uint8([99]), np.uint8([100]), "the values", tolerance=0.02)


def test_a_violation_is_not_taken_for_a_refusal():
    with pytest.raises(Violation, match="inner"):
        expect_raises(lambda: expect_equal(1, 2, "inner"), "outer")
    with pytest.raises(Violation, match="it returned 0"):
        expect_raises(int, "a refusal")
