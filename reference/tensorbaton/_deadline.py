"""One time limit shared by all the waits that make up a call."""

import math
import numbers
import time

# The longest wait that poll(2) takes, in seconds: about 24 days. Longer limits count as none.
_LONGEST_WAIT = (2**31 - 1) // 1000


class Deadline:
    """The moment `timeout` seconds from now. `None` and infinity never expire; 0 allows no waiting."""

    __slots__ = ("_end", "timeout")

    def __init__(self, timeout: float | None) -> None:
        self.timeout = checked_timeout(timeout)
        self._end = None if self.timeout is None else time.monotonic() + self.timeout

    def remaining(self) -> float | None:
        """Seconds left, never negative; `None` without a limit."""
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def expired(self) -> bool:
        return self._end is not None and time.monotonic() >= self._end


def checked_timeout(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, bool) or not isinstance(timeout, float | int | numbers.Real):
        raise TypeError(f"timeout must be a number of seconds or None, not {timeout!r}")
    if timeout < 0 or math.isnan(timeout):
        raise ValueError(f"timeout must be 0 or more seconds, or None for no limit, not {timeout!r}")
    return None if timeout > _LONGEST_WAIT else float(timeout)
