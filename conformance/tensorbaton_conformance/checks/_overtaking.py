"""Two calls that may wait for each other, with the second made at each line of the first.

Every line gets an object of its own, and a batch of them is played at once, as most of the time goes on settling.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..trial.preemption import Action, Point, traced
from ..workers.idle import sleep_mark
from . import Trial

_BATCH = 16


class Scene(NamedTuple):
    first: Action
    second: Action
    judge: Callable[[Any, Any], None]
    """Takes the values of the two calls."""


def settle() -> None:
    """Give all other threads time to do what they are going to. This only steers: no verdict rests on it."""
    own, calm = threading.get_native_id(), 0
    for _ in range(100):  # a worker that spins never looks calm
        time.sleep(0.001)
        threads = (int(thread) for thread in os.listdir("/proc/self/task"))
        asleep = all(sleep_mark(os.getpid(), thread) for thread in threads if thread != own)
        calm = calm + 1 if asleep else 0
        if calm == 2:
            return


class _Lane:
    def __init__(self, trial: Trial, scene: Scene, lines: int) -> None:
        self.scene = scene
        self.stopped_at: Point | None = None
        self.released = threading.Event()
        self._lines_left = lines
        self.first = trial.start("the stopped call", traced, scene.first, self._at_point)

    def _at_point(self, point: Point) -> None:
        if self._lines_left == 0:
            self.stopped_at = point
            self.released.wait()
        self._lines_left -= 1


def overtake(trial: Trial, prepare: Callable[[], Scene], expected: str) -> None:
    """Stop a new scene's first call at each line in turn, and let the second get as far as it can meanwhile."""
    for batch in trial.rounds(8, 60, seconds=3):
        lanes = [_Lane(trial, prepare(), batch * _BATCH + offset) for offset in range(_BATCH)]
        settle()
        seconds = [trial.start("the other call", lane.scene.second) for lane in lanes]
        settle()
        for lane in lanes:
            lane.released.set()
        for lane, second in zip(lanes, seconds, strict=True):
            where = f" (one was stopped at {lane.stopped_at} meanwhile)" if lane.stopped_at else ""
            values = lane.first.result(expected + where), second.result(expected + where)
            with trial.expecting(f"later calls to return{where}"):
                lane.scene.judge(*values)
        if lanes[-1].stopped_at is None:
            return


def overtake_each_other(trial: Trial, prepare: Callable[[], Scene], expected: str) -> None:
    def swapped() -> Scene:
        first, second, judge = prepare()
        return Scene(second, first, lambda one, other: judge(other, one))

    overtake(trial, prepare, expected)
    overtake(trial, swapped, expected)
