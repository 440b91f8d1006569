"""Cuts a failing schedule down to the fewest switches that still fail in the same way."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from .runs import Run
from .schedule import Switch
from .strategies import Mix, Replay, Strategy

_BUDGET = 2_000_000  # in steps
_FRESH_TRIES = 150


def _size(run: Run) -> tuple[int, int, int]:
    return run.preemptions, len(run.switches), len(run.turns)


class _Shrinker:
    def __init__(self, attempt: Callable[[Strategy], Run], failing: Run, most_runs: int) -> None:
        assert failing.failure is not None
        self._attempt, self._signature = attempt, failing.failure.signature
        self._spent, self._runs_left = 0, most_runs

    def fails(self, strategy: Strategy) -> Run | None:
        if self.exhausted:
            return None
        run = self._attempt(strategy)
        self._spent += run.cost
        self._runs_left -= 1
        return run if run.failure is not None and run.failure.signature == self._signature else None

    @property
    def exhausted(self) -> bool:
        return self._spent > _BUDGET or self._runs_left < 0

    def reduce(self, best: Run) -> Run:
        while smaller := next(
            filter(None, (self._smaller(best, each) for each in _variants(best.switches))), None
        ):
            best = smaller
        return best

    def _smaller(self, best: Run, switches: Sequence[Switch]) -> Run | None:
        run = self.fails(Replay(switches))
        return run if run is not None and _size(run) < _size(best) else None


def _variants(switches: list[Switch]) -> Iterator[list[Switch]]:
    """Without ever shorter stretches; then with a thread's turn left out."""
    length = len(switches)
    while length:
        for start in reversed(range(0, len(switches) - length + 1, length if length > 2 else 1)):
            yield switches[:start] + switches[start + length :]
        length = length // 2 if length != 3 else 2
    for index, (first, second) in enumerate(itertools.pairwise(switches)):
        yield [*switches[:index], first._replace(to=second.to), *switches[index + 2 :]]


def shrink(attempt: Callable[[Strategy], Run], failing: Run, mix: Mix, most_runs: int) -> Run:
    shrinker = _Shrinker(attempt, failing, most_runs)
    best = shrinker.reduce(failing)
    # Taking switches away finds a local minimum. A schedule that has fewer from the start may lie elsewhere.
    for _ in range(_FRESH_TRIES):
        if best.preemptions <= 1:
            break
        if (run := shrinker.fails(mix.sparing(best.forced, best.preemptions - 1))) is not None:
            best = min(best, shrinker.reduce(run), key=_size)
    return best
