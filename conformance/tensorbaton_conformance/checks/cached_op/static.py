"""The flags `static_alloc` and `static_shape`."""

import itertools
from functools import partial
from typing import Any

from ... import scheduling
from ...scheduling import Session
from ...trial.races import new_session
from ...workers.deadline import poll_until
from .. import Call, Trial, check, expect
from ._subject import STATIC_ALLOC, STATIC_SHAPE, Flags, Subject, steps_per_call, under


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

    def overtakings(session: Session, flags: Flags, seconds: float = 0) -> int:
        """At how many places in one call another can be made whole: of five, or given `seconds` of the middle one."""
        op, steps = subject.build(flags), steps_per_call(session, subject, flags)
        stopped.run(op)
        tenths = [5] if seconds else range(3, 8)
        return sum(overtakes(session, op, steps * tenth // 10, seconds) for tenth in tenths)

    def overtakes(session: Session, op: Any, step: int, seconds: float) -> bool:
        places, passed = itertools.count(), list[bool]()

        def hook(place: object) -> None:
            if next(places) == step:
                # A hook may not wait for a steered thread, so this one runs on its own.
                with scheduling.aside():
                    second.append(trial.start("the second call", passing.run, op))
                    passed.append(second[0].settle() or poll_until(lambda: second[0].finished, seconds))

        second: list[Call[Any]] = []
        session.run(partial(stopped.run, op), hook=hook)
        for call in second:
            call.result("the second call to return")
        return any(passed)

    with new_session(trial) as session:
        if overtakings(session, {}) < 4:
            return  # it takes one call at a time with or without the flags, or has no line to stop at
        for flags in (STATIC_ALLOC, STATIC_SHAPE):
            # Any one place may lie under a lock that is rightly held for a moment.
            # A slow call looks parked too, so the verdict comes from waiting for one.
            overtaken = overtakings(session, flags) or overtakings(session, flags, trial.patience)
            with under(flags):
                expect(overtaken, "a call to finish while another is half done", "none did")
