"""Linearizability: can each operation be given one moment within its interval, so that a model agrees?

The search is Wing and Gong's, with Lowe's memo of the (operations placed, model state) pairs seen.
"""

import enum
import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Protocol, TypeVar

from .record import History, Operation

_State = TypeVar("_State", bound=Hashable)

BUDGET = 200_000


class Model(Protocol[_State]):
    def initial(self) -> _State: ...

    def step(self, state: _State, operation: Operation) -> Iterable[_State]:
        """Every state that the operation can lead to with its recorded result; any result if `PENDING`.

        Must be pure: the search calls it many times, in any order.
        """


class Verdict(enum.Enum):
    LEGAL = "legal"
    ILLEGAL = "illegal"
    UNKNOWN = "unknown"  # the budget ran out: neither a pass nor an accusation


def linearizable(history: History, model: Model[_State], budget: int = BUDGET) -> Verdict:
    """`budget` counts steps of the model, so a verdict does not depend on the machine's speed.

    An operation that has not returned may have taken effect or not.
    """
    returned = sum(1 << index for index, operation in enumerate(history) if operation.end is not None)
    start = (0, model.initial())
    seen, stack = {start}, [start]
    while stack:
        placed, state = stack.pop()
        if placed & returned == returned:
            return Verdict.LEGAL
        for index in reversed(list(_candidates(history, placed))):
            budget -= 1
            if budget < 0:
                return Verdict.UNKNOWN
            for following in model.step(state, history[index]):
                node = (placed | 1 << index, following)
                if node not in seen:
                    seen.add(node)
                    stack.append(node)
    return Verdict.ILLEGAL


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
