"""Our step finder beside asv's, which fits a piecewise constant function and shares no idea with it."""

from itertools import pairwise

import numpy as np
import pytest
from asv.step_detect import detect_steps

from tensorbaton_ci.history.steps import find_steps

SERIES = 50


def steps_by_asv(values):
    levels = detect_steps(list(values))
    return [
        (after[0], after[2] / before[2])
        for before, after in pairwise(levels)
        if abs(np.log(after[2] / before[2])) > 0.05
    ]


@pytest.mark.parametrize(
    "levels", [{1: 60}, {1: 30, 1.15: 30}, {1: 80, 0.7: 12}, {1: 40, 1.3: 25, 0.9: 40, 1.1: 30}], ids=str
)
def test_both_find_the_same_steps(levels):
    agreed = 0
    for seed in range(SERIES):
        flat = np.repeat(list(levels), list(levels.values()))
        values = flat * np.random.default_rng(seed).lognormal(0, 0.025, len(flat))
        ours, theirs = find_steps(values), steps_by_asv(values)
        agreed += len(ours) == len(theirs) == len(levels) - 1 and all(
            abs(step.index - index) <= 2 and step.ratio == pytest.approx(ratio, rel=0.02)
            for step, (index, ratio) in zip(ours, theirs, strict=True)
        )
    assert agreed >= 0.9 * SERIES
