"""The gate's decisions, on simulated rounds."""

import numpy as np
import pytest

from tensorbaton_benchmarks.cases import CASES
from tensorbaton_benchmarks.timing import Timings
from tensorbaton_ci.gate.evidence import FEWEST_ROUNDS, ROUNDS_TO_ACCUSE, Evidence, estimate


def judged(rng, slowdown, noise, disturbed=0.0):
    evidence = Evidence(CASES["scopes.name"], 0.10)
    while not evidence.settled:
        for side, factor in ((evidence.old, 1), (evidence.new, slowdown)):
            seconds = factor * rng.lognormal(0, noise) * (2 if rng.random() < disturbed else 1)
            side.append(Timings([seconds], [], {}, {}, 0))
    return evidence


def share(verdict, *arguments):
    rng = np.random.default_rng(0)
    return np.mean([judged(rng, *arguments).conclusion().verdict == verdict for _ in range(300)])


def test_disturbed_rounds_raise_no_alarm():
    assert share("slower", 1, 0.03, 0.1) == 0


@pytest.mark.parametrize(("slowdown", "verdict"), [(1.15, "slower"), (1, "same"), (0.8, "faster")])
def test_a_change_is_found_through_the_noise(slowdown, verdict):
    assert share(verdict, slowdown, 0.03, 0.03) > 0.95


def test_great_noise_is_said_to_be_that():
    assert share("too noisy", 1, 0.6) > 0.8


def test_only_a_suspect_is_measured_more():
    rng = np.random.default_rng(0)
    assert len(judged(rng, 1, 0.001).ratios) == FEWEST_ROUNDS
    assert len(judged(rng, 3, 0.001).ratios) == ROUNDS_TO_ACCUSE


@pytest.mark.parametrize("rounds", [3, 5, 10, 24])
def test_the_interval_covers_the_truth_95_times_in_100(rounds):
    rng = np.random.default_rng(rounds)
    found = [estimate(rng.lognormal(0, 0.1, rounds).tolist()) for _ in range(2000)]
    assert 0.93 < np.mean([one.low < 1 < one.high for one in found]) < 0.97
