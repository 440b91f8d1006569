"""Generated programs, under schedules that the scheduler chooses."""

from functools import partial

from .. import Trial, check, search
from ._programs import Eviction, Material, draw, draw_alike


def _race(trial: Trial, calls: list[str], programs: int) -> None:
    drawn = partial(draw, Material(trial), calls)
    search(trial, drawn, programs=programs, steps=25_000 * programs, unsteered=programs, early_timeouts=True)


def _race_alike(trial: Trial, pasts: list[list[str]]) -> None:
    search(trial, partial(draw_alike, Material(trial), pasts), programs=8, steps=250_000, unsteered=8)


@check("cached_op.racing-calls-are-right", "safety", deadline=120)
def racing_calls_are_right(trial: Trial) -> None:
    """Wherever threads interrupt each other's calls, on a new op or a much used one, all are right."""
    _race(trial, ["call"] * 7 + ["bad call"], 65)
    _race_alike(trial, [[]])


@check("cached_op.calls-race-after-a-bad-one", "safety", deadline=120)
def calls_race_after_a_bad_one(trial: Trial) -> None:
    """A call that fails half way leaves nothing that two later calls then share."""
    _race_alike(trial, [["bad call"], ["bad call"] * 2, ["call", "bad call"]])


@check("cached_op.calls-race-an-eviction", "safety", deadline=120)
def calls_race_an_eviction(trial: Trial) -> None:
    """Wherever a call is held up while another thread brings 70 new shapes, it comes out right."""
    search(trial, partial(Eviction, Material(trial)), programs=2, steps=250_000, unsteered=2)


@check("cached_op.racing-builds-are-right", "safety", deadline=120)
def racing_builds_are_right(trial: Trial) -> None:
    """Wherever the building of an op is interrupted by another build or a call, all come out right."""
    _race(trial, ["build and call", "build another and call"] * 2 + ["call"], 30)


@check("cached_op.cloning-races-calls", "safety", needs=["clone"], deadline=120)
def cloning_races_calls(trial: Trial) -> None:
    """An op may be cloned, and the clone called, while another thread is calling it, even for the first time."""
    _race(trial, ["clone and call", "clone and call", "call"], 25)


@check("cached_op.racing-submits", "safety", needs=["submit"], deadline=120)
def racing_submits(trial: Trial) -> None:
    """When threads submit, cancel and call at once, every future that is left gets the outputs for its own input."""
    _race(trial, ["submit", "submit", "submit and cancel", "call"], 30)
