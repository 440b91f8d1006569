"""MPI programs for the checker. A faulty one takes `wrong`, and is its own corrected twin when that is false."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    run: object
    ranks: int
    says: tuple
    """Words that the report of its fault must have. A correct program has none."""
    sticks: bool
    """Whether its fault may leave ranks stuck, or make MPI abort, so that new ones must be started."""
    unbuffered: bool


PROGRAMS = {}


def program(*says, ranks=2, sticks=False, unbuffered=False):
    def add(run):
        PROGRAMS[run.__name__] = Program(run, ranks, says, sticks, unbuffered)
        return run

    return add
