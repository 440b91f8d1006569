"""When all ranks on a host want the same average, each computes one slice and copies the others'.

No rank depends on another's reduce, which may be stuck behind a barrier or another segment: a slice that does
not turn up soon is computed here, to the same bits. A slice stays put until it has been read, because its
rank cannot average the next version before every reader has acknowledged this one.
"""

import time

from .._bell import fence
from .._deadline import Deadline
from . import tuning
from .arithmetic import Sum, combine
from .board import SLICE, Board
from .memory import Array


def average_together(own: Board, others: list[Board], version: int, terms: Sum, out: Array) -> None:
    """`terms` is made of every rank's message of this `version`."""
    ranks = len(others) + 1

    def part(board: Board) -> slice:
        return slice(len(out) * board.rank // ranks, len(out) * (board.rank + 1) // ranks)

    def published(board: Board) -> Array:
        return board.buffers.slice[: len(out[part(board)])]

    def compute(board: Board, echo: Array | None = None) -> None:
        combine(terms.part(part(board).start, part(board).stop), out[part(board)], echo)

    start = time.monotonic()
    compute(own, echo=published(own))
    own.announce(SLICE, version, others)
    patience = Deadline((time.monotonic() - start) * ranks * tuning.SLICE_PATIENCE)
    missing = list(others)
    while missing:
        if ready := next((board for board in missing if board.words[SLICE] == version), None):
            fence()
            out[part(ready)] = published(ready)
            missing.remove(ready)
        elif seconds := patience.remaining():
            own.bell.wait(seconds)
        else:
            compute(missing.pop())
