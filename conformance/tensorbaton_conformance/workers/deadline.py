"""Time limits."""

import math
import time
from collections.abc import Callable


class Deadline:
    """The moment `seconds` from now. `None` never expires."""

    def __init__(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)

    def remaining(self) -> float | None:
        return None if self._end == math.inf else max(0.0, self._end - time.monotonic())

    def expired(self) -> bool:
        return time.monotonic() >= self._end


def poll_until(condition: Callable[[], object], seconds: float | None) -> bool:
    """Whether something that offers no way to wait for it came true in time."""
    deadline = Deadline(seconds)
    while not condition():
        if deadline.expired():
            return False
        time.sleep(0.002)
    return True
