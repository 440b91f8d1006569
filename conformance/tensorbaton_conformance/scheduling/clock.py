"""Virtual time, in whole microseconds so that a schedule does not depend on rounding."""

import math
import time

from . import cpython

real_monotonic = cpython.copy_of(time.monotonic)
real_sleep = cpython.copy_of(time.sleep)
_real_time = cpython.copy_of(time.time)

SECOND = 1_000_000
# Deadlines this close are a tie. Code that works out what is left of a timeout is off by a few readings.
TIE = 200


class Clock:
    def __init__(self) -> None:
        self.now = 0
        self._monotonic: int = round(real_monotonic() * SECOND)
        self._wall: int = round(_real_time() * SECOND)

    def catch_up(self) -> None:
        """Between schedules: never behind the real clock, and never backwards."""
        self.now = max(self.now, round(real_monotonic() * SECOND) - self._monotonic)

    def read(self, wall: bool) -> int:
        self.now += 1  # no two readings are equal, so no elapsed time is 0
        return self.now + (self._wall if wall else self._monotonic)

    def after(self, seconds: float | None) -> float:
        return (
            math.inf if seconds is None or seconds == math.inf else self.now + round(float(seconds) * SECOND)
        )
