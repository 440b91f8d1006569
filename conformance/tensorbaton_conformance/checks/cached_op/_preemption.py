"""Stopping one thread at a chosen line of a Python implementation while another runs to its end.

Random pauses find wide windows. This finds those that are one line wide, whatever the machine's load.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

from tensorbaton._deadline import Deadline

from .. import Trial
from ._subject import Subject, under

Action = Callable[[], object]

_BYSTANDERS = {*sys.stdlib_module_names, "numpy", "tensorbaton_conformance"}


class Point(NamedTuple):
    file: str
    line: int
    visit: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line} (visit {self.visit})"


def traced(action: Action, at_point: Callable[[Point], None]) -> object:
    visits: Counter[tuple[str, int]] = Counter()

    def on_line(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            place = frame.f_code.co_filename, frame.f_lineno
            visits[place] += 1
            at_point(Point(*place, visits[place]))
        return on_line

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        return None if frame.f_globals.get("__name__", "").partition(".")[0] in _BYSTANDERS else on_line

    sys.settrace(on_call)
    try:
        return action()
    finally:
        sys.settrace(None)


def points_of(trial: Trial, action: Action) -> list[Point]:
    """The implementation's lines that `action` passes, in order. Compiled code has none."""
    points: list[Point] = []
    trial.start("a call", traced, action, points.append).result("a call on its own to return")
    return points


@contextmanager
def stopped_at(trial: Trial, point: Point, action: Action) -> Iterator[None]:
    """Run `action` up to `point`, or to its end if it takes another way. It goes on after the block."""
    arrived, released = threading.Event(), threading.Event()

    def at_point(reached: Point) -> None:
        if reached == point:
            arrived.set()
            released.wait()

    def run() -> None:
        try:
            traced(action, at_point)
        finally:
            arrived.set()

    call = trial.start("the stopped thread", run)
    arrived.wait(trial.patience)
    try:
        yield
    finally:
        released.set()
    call.result("a thread that was stopped for a while to finish its call")


def interleave(
    trial: Trial, prepare: Callable[[], tuple[Action, Action]], seconds: float, least: int = 15
) -> None:
    """At line after line of one action, run the whole of another. `prepare` gives the pair for each try.

    A default run stops after `seconds`, but on a busy machine not before `least` tries or ten times as long.
    """
    prepare()[0]()  # lines that run once in a process, such as imports, would never be reached again
    points = points_of(trial, prepare()[0])
    # Every line is tried once before a loop gets its other turns.
    shuffled = [points[index] for index in trial.rng.permutation(len(points))]
    shuffled.sort(key=lambda point: point.visit > 1)
    enough = Deadline(None if trial.full else seconds)
    for number, point in zip(trial.rounds(300, 3000, 10 * seconds), shuffled, strict=False):
        if number >= least and enough.expired():
            return
        first, second = prepare()
        with under(f"one thread stopped at {point} while another ran"):
            with stopped_at(trial, point, first):
                overtaking = trial.start("the other thread", second)
                overtaking.settle()  # it may rightly wait for a lock that the stopped thread holds
            overtaking.result("the other thread to finish its call")


def runs_compiled(trial: Trial, subject: Subject) -> bool:
    """Whether the subject's many layers run in compiled code.

    That has no lines to stop at and only time finds its races, so checks give it many more rounds.
    """
    added_lines = _lines_per_call(trial, subject) - _lines_per_call(trial, Subject(trial, "tiny-convolution"))
    return added_lines < len(subject.checkpoint.network.layers)


def _lines_per_call(trial: Trial, subject: Subject) -> int:
    call = partial(subject.example(0).run, subject.build())
    call()
    return len(points_of(trial, call))
