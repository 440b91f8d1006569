"""Running one whole call at line after line of another."""

from collections.abc import Callable
from functools import partial

from ...trial.preemption import Action, Point, points_of, stopped_at
from .. import Deadline, Trial
from ._subject import Subject, under


def interleave(
    trial: Trial, prepare: Callable[[], tuple[Action, Action]], seconds: float, least: int = 15
) -> None:
    """At line after line of one action, run the whole of another. `prepare` gives the pair for each try.

    A default run stops after `seconds`, but on a busy machine not before `least` tries or ten times as long.
    """
    prepare()[0]()  # lines that run once in a process, such as imports, would never be reached again
    action = prepare()[0]
    points = points_of(trial, action)
    again = {(point.file, point.line) for point in points_of(trial, action)}

    def priority(point: Point) -> int:
        """Lazy set-up first, where a second turn shows it half done. Then each line once, and then the loops."""
        if point.visit <= 2 and (point.file, point.line) not in again:
            return 0
        return 1 if point.visit == 1 else 2

    shuffled = sorted((points[index] for index in trial.rng.permutation(len(points))), key=priority)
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
