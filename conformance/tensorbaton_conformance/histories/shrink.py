"""Cut an illegal history down to a part that is enough to convict."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from .record import PENDING, History, Operation


def shrink(
    history: History,
    is_illegal: Callable[[History], bool],
    removable: Callable[[History], Iterable[Collection[Operation]]],
) -> History:
    """Keep the shortest illegal beginning, then drop groups of operations while it stays illegal.

    `removable` must offer only groups whose removal leaves a legal history legal. Dropping a put
    without its get, say, would convict for a fault that never happened.
    """
    ends = sorted(operation.end for operation in history if operation.end is not None)
    history = next((cut for end in ends if is_illegal(cut := _until(history, end))), history)
    while True:
        for group in removable(history):
            starts = {operation.start for operation in group}
            rest = tuple(operation for operation in history if operation.start not in starts)
            if len(rest) < len(history) and is_illegal(rest):
                history = rest
                break
        else:
            return history


def _until(history: History, tick: int) -> History:
    """The history as it stood at `tick`."""
    return tuple(
        operation
        if operation.end is not None and operation.end <= tick
        else replace(operation, end=None, result=PENDING)
        for operation in history
        if operation.start < tick
    )
