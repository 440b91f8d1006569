"""A controlled scheduler for Python's threads: one runs at a time, on a virtual clock, in an order that replays.

with Session() as session:
    result = explore(session, function)
if result.witness:
    print(result.explanation, result.witness.schedule.token)
"""

from .places import Place
from .runs import Deadlock, Failure, Livelock, Run, Stalled, Stuck
from .schedule import Conditions, Schedule
from .search import Result, explore, replay
from .session import Session, point, settle
from .strategies import Mix, Replay, Strategy

__all__ = [
    "Conditions",
    "Deadlock",
    "Failure",
    "Livelock",
    "Mix",
    "Place",
    "Replay",
    "Result",
    "Run",
    "Schedule",
    "Session",
    "Stalled",
    "Strategy",
    "Stuck",
    "explore",
    "point",
    "replay",
    "settle",
]
