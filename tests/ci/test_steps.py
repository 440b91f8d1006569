import numpy as np
import pytest

from tensorbaton_ci.history.steps import final_jump, find_steps


def noisy(levels, seed, deviation=0.03):
    """Timings around the levels, of which one in twenty met a busy machine."""
    random = np.random.default_rng(seed)
    strays = np.where(random.random(len(levels)) < 0.05, 1.6, 1)
    return levels * random.lognormal(0, deviation, len(levels)) * strays


def places(values):
    return [step.index for step in find_steps(values)]


@pytest.mark.parametrize(("length", "tries"), [(8, 200), (60, 200), (1000, 40)])
def test_flat_series_are_rarely_flagged(length, tries):
    assert sum(bool(places(noisy(np.ones(length), seed))) for seed in range(tries)) <= tries / 40


@pytest.mark.parametrize(
    "levels",
    [
        pytest.param({1: 30, 1.15: 30}, id="middle"),
        pytest.param({1: 200, 1.3: 10}, id="recent"),
        pytest.param({1: 50, 0.7: 40, 1.2: 25, 2: 60}, id="several"),
        pytest.param({1: 500, 1.5: 20, 1.001: 480}, id="soon mended"),
    ],
)
def test_steps_are_found_where_they_are(levels):
    wanted = np.cumsum(list(levels.values()))[:-1]
    found = [places(noisy(np.repeat(list(levels), list(levels.values())), seed)) for seed in range(30)]
    assert sum(len(one) == len(wanted) and np.abs(one - wanted).max() <= 2 for one in found) >= 27


def test_a_step_gives_both_levels():
    (step,) = find_steps([2.0] * 20 + [3.0] * 20)
    assert (step.index, step.before, step.after) == (20, pytest.approx(2), pytest.approx(3))


def test_a_plain_step_shows_in_a_short_history():
    assert places([1.0, 1.02, 0.99, 1.5, 1.52, 1.49]) == [3]


@pytest.mark.parametrize(
    "values", [[1.0], [1.0, 2.0], [1.0] * 50, [1.0] * 30 + [1.03] * 30, [1.0] * 30 + [9.0] + [1.0] * 30]
)
def test_what_is_no_step(values):
    assert places(values) == []


def test_a_jump_must_be_unheard_of():
    steady = [1.0, 1.01, 0.99, 1.0, 1.02, 0.98, 1.0]
    assert final_jump([*steady, 1.5], 0.1) == pytest.approx(1.5)
    assert final_jump([*steady, 1.5, 1.5], 0.1) == pytest.approx(1.5)
    assert final_jump([*steady, 1.08], 0.1) is None
    assert final_jump([*steady, 1.5, *steady, 1.5], 0.1) is None
    assert final_jump([1.0, 1.0, 1.5], 0.1) is None
