"""Many entries through many threads, at full speed."""

import sys
from functools import partial

import numpy as np

from .. import Trial, check, expect, expect_equal
from ._maps import new_map

_THREADS = 8


@check("staging.stress", "safety")
def stress(trial: Trial) -> None:
    """Eight producers and eight consumers pass 70,000 entries, or a million in a full run, and lose or double none."""
    sys.setswitchinterval(1e-4)
    staging = new_map(trial, ["int64", "int64"], capacity=4)

    def produce(keys: list[int]) -> list[int]:
        for key in keys:
            staging.put(key, [np.array([key]), np.array([~key, 1])])
        return []

    def consume(count: int) -> list[int]:
        keys = []
        for _ in range(count):
            key, (first, second) = staging.get()
            if first[0] != key or second[0] != ~key:
                expect_equal([first, second], [np.array([key]), np.array([~key, 1])], f"entry {key}")
            keys.append(int(key))
        return keys

    each = 1_000 if trial.full else 220
    for number in trial.rounds(40, 125):
        keys = (trial.rng.permutation(_THREADS * each) + number * _THREADS * each).tolist()
        threads = [partial(produce, keys[start::_THREADS]) for start in range(_THREADS)]
        threads += [partial(consume, each)] * _THREADS
        shares = trial.together(threads, "eight producers and eight consumers to finish")
        lost = set(keys).difference(*shares)
        expect(not lost, "each key to be taken once", f"others were taken in place of {sorted(lost)[:10]}")
        expect_equal(staging.size(), 0, "size() after as many gets as puts")
