"""The state of a map that serves one process, and how its threads sleep."""

import threading
from collections.abc import Callable
from typing import TypeVar

from .._deadline import Deadline
from . import stuck
from .calls import Call, Put, ThreadAlarm
from .state import State

_T = TypeVar("_T")


class LocalState(State):
    last_reader: int | None = None  # a thread's identity

    def look(self, at: Callable[[State], _T]) -> _T:
        with self.lock:
            return at(self)

    def abandon(self, call: Call) -> None:
        with self.lock:
            self.withdraw(call)

    def sleep(self, call: Call, alarm: ThreadAlarm, deadline: Deadline) -> None:
        if deadline.timeout is not None:
            alarm.sleep(deadline.remaining())
            return
        try:
            stuck.sleepers.add(alarm.ring)
            stuck.watch_for_exit()
            if stuck.exiting:
                self._sleep_unless_stuck(call, alarm)
            else:
                alarm.sleep(None)
        finally:
            stuck.sleepers.discard(alarm.ring)

    def _sleep_unless_stuck(self, call: Call, alarm: ThreadAlarm) -> None:
        me = threading.get_ident()
        try:
            while True:
                with self.lock:
                    if alarm.sleep(0):
                        return
                    stuck.stuck.add(me)
                if isinstance(call, Put) and stuck.all_are_stuck(self.last_reader):
                    raise SystemExit(f"{self.layout.owner} is full, and the program has ended")
                if alarm.sleep(stuck.LOOK_SECONDS):
                    return
        finally:
            stuck.stuck.discard(me)
