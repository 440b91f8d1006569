"""The gate's decisions, on simulated rounds."""

import numpy as np
import pytest

from tensorbaton_ci.gate.evidence import FEWEST_ROUNDS, MOST_ROUNDS, ROUNDS_TO_ACCUSE, Evidence


def judged(rng, slowdown, noise, disturbed=0.0, threshold=0.05):
    """`noise` is the deviation of a round's ratio. A disturbed side takes a fifth longer, on average."""
    evidence = Evidence(threshold)
    while not evidence.settled:
        for side, factor in ((evidence.old, 1), (evidence.new, slowdown)):
            disturbance = 1 + rng.exponential(0.2) * (rng.random() < disturbed)
            side.append(factor * rng.lognormal(0, noise / 2**0.5) * disturbance)
    return evidence


def trials(count, *arguments):
    rng = np.random.default_rng(0)
    return [judged(rng, *arguments) for _ in range(count)]


def share(verdict, found):
    return np.mean([one.verdict == verdict for one in found])


@pytest.mark.parametrize("noise", [0.02, 0.05])
def test_fifty_runs_of_twenty_unchanged_cases_raise_no_alarm(noise):
    assert share("slower", trials(1000, 1, noise, 0.07)) == 0


@pytest.mark.parametrize(
    ("slowdown", "noise", "threshold", "verdict"),
    [
        (1.05, 0.025, 0.03, "slower"),
        (1.25, 0.1, 0.15, "slower"),
        (1, 0.03, 0.05, "same"),
        (0.8, 0.03, 0.05, "faster"),
    ],
)
def test_a_change_is_found_through_the_noise(slowdown, noise, threshold, verdict):
    assert share(verdict, trials(100, slowdown, noise, 0.07, threshold)) >= 0.95


@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_the_change_that_it_says_it_would_catch_is_caught_and_half_of_it_is_not(noise):
    rng, claims = np.random.default_rng(1), [one.detectable for one in trials(100, 1, noise, 0.05)]
    assert share("slower", [judged(rng, 1 + claim, noise, 0.05) for claim in claims]) >= 0.9
    assert share("slower", [judged(rng, 1 + claim / 2, noise, 0.05) for claim in claims]) < 0.6


def test_hopeless_noise_is_said_to_be_that_before_the_last_round():
    found = trials(100, 1, 0.6)
    assert share("too noisy", found) > 0.9
    assert np.median([len(one.old) for one in found]) < MOST_ROUNDS / 2


def test_only_an_open_question_is_measured_more():
    rounds = [
        np.mean([len(one.old) for one in trials(20, *case)])
        for case in ((1, 0.001), (3, 0.001), (1.06, 0.03))
    ]
    assert rounds[:2] == [FEWEST_ROUNDS, ROUNDS_TO_ACCUSE]
    assert rounds[2] > 2 * ROUNDS_TO_ACCUSE


def test_a_stall_in_a_few_rounds_is_not_trimmed_into_a_pass():
    assert Evidence(0.05, [1] * 10, [1] * 9 + [8]).verdict == "too noisy"


@pytest.mark.parametrize("rounds", [3, 5, 10, 30])
def test_the_interval_covers_the_truth_95_times_in_100(rounds):
    rng = np.random.default_rng(rounds)
    found = [
        Evidence(0.05, [1] * rounds, rng.lognormal(0, 0.1, rounds).tolist()).estimate for _ in range(2000)
    ]
    assert 0.93 < np.mean([one.low < 1 < one.high for one in found]) < 0.97
