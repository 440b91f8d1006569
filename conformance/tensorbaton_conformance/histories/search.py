"""Linearizability: can each operation be given one moment within its interval, so that a model agrees?

The search is Wing and Gong's, with Lowe's memo of the (operations placed, model state) pairs seen.
"""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Protocol, TypeVar

from ..results import NotRun
from .record import History, Operation

_State = TypeVar("_State", bound=Hashable)

STILL_WAITING = "(still waiting)"


class Model(Protocol[_State]):
    def initial(self) -> _State: ...

    def step(self, state: _State, operation: Operation) -> Iterable[_State]:
        """Every state that the operation can lead to with its recorded result; any result if `PENDING`.

        Must be pure: the search calls it many times, in any order.
        """


def final_state(history: History, model: Model[_State], budget: int = 200_000) -> _State | None:
    """The model's state after some order that explains the history; None if there is no such order.

    An operation that has not returned may have taken effect or not. `budget` counts steps of the model, so a
    verdict does not depend on the machine's speed. If it runs out, `NotRun` is raised.
    """
    returned = sum(1 << index for index, operation in enumerate(history) if operation.end is not None)
    start = (0, model.initial())
    seen, stack = {start}, [start]
    while stack:
        placed, state = stack.pop()
        if placed & returned == returned:
            return state
        for index in reversed(list(_candidates(history, placed))):
            budget -= 1
            if budget < 0:
                raise NotRun("the search for an order of the calls ran out of its budget", undecided=True)
            for following in model.step(state, history[index]):
                node = (placed | 1 << index, following)
                if node not in seen:
                    seen.add(node)
                    stack.append(node)
    return None


def with_waiters_last(history: History) -> History:
    """The calls that have returned, and then one `STILL_WAITING` with the first argument of each that has not."""
    waiting = tuple(operation.args[0] for operation in history if operation.end is None)
    last = max((operation.end or 0 for operation in history), default=0) + 1
    returned = tuple(operation for operation in history if operation.end is not None)
    return (*returned, Operation("", STILL_WAITING, waiting, last, last + 1))


def _candidates(history: History, placed: int) -> Iterator[int]:
    """The unplaced operations that no other unplaced one precedes."""
    first_end = math.inf
    first_unplaced = (~placed & (placed + 1)).bit_length() - 1
    for index in range(first_unplaced, len(history)):
        operation = history[index]
        if operation.start > first_end:
            return
        if not placed >> index & 1:
            yield index
            if operation.end is not None:
                first_end = min(first_end, operation.end)
