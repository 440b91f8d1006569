"""Generated programs, under schedules that the scheduler chooses."""

from functools import partial

from .. import Trial, check, search
from ._programs import Material, draw


def _race(trial: Trial, calls: list[str], programs: int) -> None:
    drawn = partial(draw, Material(trial), calls)
    search(trial, drawn, programs=programs, steps=25_000 * programs, unsteered=programs, early_timeouts=True)


@check("cached_op.racing-calls-are-right", "safety", deadline=120)
def racing_calls_are_right(trial: Trial) -> None:
    """Wherever threads interrupt each other's calls and builds, on a new op or a much used one, all are right."""
    _race(trial, ["call", "call", "call", "call", "bad call", "build and call", "build another and call"], 90)


@check("cached_op.cloning-races-calls", "safety", needs=["clone"], deadline=120)
def cloning_races_calls(trial: Trial) -> None:
    """An op may be cloned, and the clone called, while another thread is calling it, even for the first time."""
    _race(trial, ["clone and call"], 25)


@check("cached_op.racing-submits", "safety", needs=["submit"], deadline=120)
def racing_submits(trial: Trial) -> None:
    """When threads submit and call at once, every future gets the outputs for its own input."""
    _race(trial, ["submit"], 30)
