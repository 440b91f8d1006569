"""The flags `static_alloc` and `static_shape`."""

from functools import partial

from ...trial.preemption import Action, Point, points_of, stopped_at
from .. import Trial, check
from ._subject import STATIC_ALLOC, STATIC_SHAPE, Flags, Subject, under


@check("cached_op.flags-change-no-result", "behaviour", needs=["static"], basic=True)
def flags_change_no_result(trial: Trial) -> None:
    """Neither `static_alloc` nor `static_shape` changes the results of first or later calls."""
    for name in ("branches", "resnet-small"):
        subject = Subject(trial, name)
        examples = subject.examples(3)
        for flags in (STATIC_ALLOC, STATIC_SHAPE):
            with under(flags):
                op = subject.build(flags)
                for example in examples:
                    example.run(op)


@check("cached_op.flags-do-not-serialise", "behaviour", needs=["static"])
def flags_do_not_serialise(trial: Trial) -> None:
    """If one call can finish while another is half done, it still can with the static flags set.

    The half-done call is stopped at a line of Python, so a lock inside compiled code goes unseen.
    """
    subject = Subject(trial, "resnet-small")
    stopped, passing = subject.examples(2)

    def prepare(flags: Flags) -> tuple[Action, Action, list[Point]]:
        op = subject.build(flags)
        stopped.run(op)
        points = points_of(trial, partial(stopped.run, op))
        middle = [points[len(points) * tenths // 10] for tenths in (3, 4, 6, 7, 5)] if points else []
        return partial(stopped.run, op), partial(passing.run, op), middle

    def overtakes(first: Action, second: Action, point: Point) -> bool:
        with stopped_at(trial, point, first):
            call = trial.start("the second call", second)
            finished = call.settle()
        call.result("the second call to return")
        return finished

    first, second, points = prepare({})
    if sum(overtakes(first, second, point) for point in points) < 4:
        return  # it takes one call at a time with or without the flags, or has no line to stop at
    for flags in (STATIC_ALLOC, STATIC_SHAPE):
        first, second, points = prepare(flags)
        # Any one point may lie under a lock that is rightly held for a moment.
        if points and not any(overtakes(first, second, point) for point in points):
            with under(flags), stopped_at(trial, points[-1], first):
                trial.start("the second call", second).result("a call to finish while another is half done")
