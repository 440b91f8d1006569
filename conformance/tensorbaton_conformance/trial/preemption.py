"""Stopping one thread at a chosen line of a Python implementation while another runs to its end.

Random pauses find wide windows. This finds those that are one line wide, whatever the machine's load.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from .trial import Trial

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
