"""Record what several threads did, decide whether a sequential model explains it, and show it."""

from .programs import Program
from .record import PENDING, History, Operation, Raised, Recorder
from .render import render
from .search import STILL_WAITING, Model, final_state, with_waiters_last

__all__ = [
    "PENDING",
    "STILL_WAITING",
    "History",
    "Model",
    "Operation",
    "Program",
    "Raised",
    "Recorder",
    "final_state",
    "render",
    "with_waiters_last",
]
