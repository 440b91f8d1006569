"""A controlled scheduler for Python's threads: one runs at a time, on a virtual clock, in an order that replays.

with Session() as session:
    result = explore(session, function)
if result.witness:
    print(result.explanation, result.witness.schedule.token)
"""

from .debugging import Stopping
from .diagnosis import OTHERS
from .pacing import aside, has_failed, is_steered, point, settle, sleep_until_a_timeout, unwatched, wait_until
from .places import Place
from .runs import Deadlock, Ending, Failure, Livelock, Run, Stalled, Stuck
from .schedule import Conditions, Schedule
from .search import Result, explore, replay, sample, shorten
from .session import Session
from .strategies import Mix, Replay, Strategy

__all__ = [
    "OTHERS",
    "Conditions",
    "Deadlock",
    "Ending",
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
    "Stopping",
    "Strategy",
    "Stuck",
    "aside",
    "explore",
    "has_failed",
    "is_steered",
    "point",
    "replay",
    "sample",
    "settle",
    "shorten",
    "sleep_until_a_timeout",
    "unwatched",
    "wait_until",
]
