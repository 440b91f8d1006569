"""`linearizable`, with the running test's options."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pytest

from ..histories.classes import check_class
from ..scheduling import Schedule, Session
from .interleave_run import Memory, conclude, options_of, schedule_to_replay, session_for
from .interleave_state import running

_CALLS = pytest.StashKey[int]()


def linearizable(
    make: Callable[[], object], calls: Mapping[str, Any], model: Callable[[], object] | None = None
) -> None:
    """Fail the test unless some serial order of the calls explains what two or three threads get from one object.

    It draws short programs, and runs them under 3,000 schedules in all. A call that waits for ever must be explained
    too. Results are compared by value, arrays included, and exceptions by the name of their class.

    Args:
        make: Makes a new object.
        calls: For each method's name, its argument tuples, as a list or a Hypothesis strategy. A property is listed
            like a method without arguments.
        model: Makes an object with the same methods, which is only ever used serially. By default `make` does.
    """
    __tracebackhide__ = True
    if not running:
        with Session() as session:
            result = check_class(session, make, calls, model).result
        if result.witness is not None and result.witness.failure is not None:
            result.witness.failure.error.add_note(f"\n{result.explanation}")
            raise result.witness.failure.error
        return
    item = running[-1]
    number = item.stash[_CALLS] = item.stash.get(_CALLS, 0) + 1
    memory, replay = Memory(item, number), schedule_to_replay(item.config)
    if replay is not None and not replay.case.startswith(f"{number} "):
        return  # it is for another call in this test
    with session_for(item) as session:
        finding = check_class(
            session,
            make,
            calls,
            model,
            seed=item.config.getoption("tb_seed"),
            schedules=options_of(item).schedules,
            replay=_unnumbered(replay),
            first=_unnumbered(memory.recall()),
        )
    schedule = finding.schedule and replace(finding.schedule, case=f"{number} {finding.schedule.case}")
    conclude(item, finding.result, schedule, memory)


def _unnumbered(schedule: Schedule | None) -> Schedule | None:
    return schedule and replace(schedule, case=schedule.case.partition(" ")[2])
