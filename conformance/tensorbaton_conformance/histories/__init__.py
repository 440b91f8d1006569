"""Record what several threads did, decide whether a sequential model explains it, and show it."""

from .record import PENDING, History, Operation, Raised, Recorder
from .render import render
from .search import Model, Verdict, linearizable
from .shrink import shrink

__all__ = [
    "PENDING",
    "History",
    "Model",
    "Operation",
    "Raised",
    "Recorder",
    "Verdict",
    "linearizable",
    "render",
    "shrink",
]
