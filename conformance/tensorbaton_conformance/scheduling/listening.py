"""When no steered thread can run: how long to wait, in real time, for what is outside."""

import math
from collections.abc import Callable

from .clock import SECOND, Clock, real_monotonic, real_sleep
from .outside import PATIENCE, Outside
from .runs import Run
from .threads import SLEEP, Managed

# Real seconds.
_FIRST_NAP, _LONGEST_NAP = 0.0002, 0.02
_WHILE_BUSY = 0.02  # for another thread that happens to be running
_WHILE_CLEARING_UP = 1.0
_SLEEPS = 5.0  # in one run, where its conditions ask for real ones


class Listener:
    """For one run. Mostly it does not wait at all; a failure that follows is then checked by a run that does."""

    def __init__(self, run: Run, outside: Outside, clock: Clock) -> None:
        self._run, self._outside, self._clock = run, outside, clock
        self._grace: float | None = None  # what is left of it

    def expects(self, threads: list[Managed]) -> bool:
        """Whether something outside is known to be at work."""
        waiting = any(thread.away or (thread.wait and thread.wait.outside) for thread in threads)
        return waiting or self._outside.process_is_running()

    def listen(
        self, threads: list[Managed], earliest: float, ready: Callable[[], list[Managed]], recording: bool
    ) -> list[Managed]:
        """Those who can run before the deadline `earliest`, if any."""
        run, outside = self._run, self._outside
        if self.expects(threads):
            return self._poll(ready, earliest, PATIENCE if recording else _WHILE_CLEARING_UP)[0]
        run.jumped |= recording
        suspicious = run.conditions.real_time or (
            earliest == math.inf and outside.has_threads and outside.names
        )
        if not (recording and suspicious):
            return self._poll(ready, earliest, 0.0)[0] if outside.has_threads else []
        if self._grace is None:
            self._grace = outside.grace()
        sleeps = [thread.wait.deadline for thread in threads if thread.wait and thread.wait.action == SLEEP]
        for_sleep = _SLEEPS - run.waited if run.conditions.real_sleeps and earliest in sleeps else 0.0
        outside.note_native_threads()
        found, passed = self._poll(ready, earliest, max(self._grace, for_sleep))
        self._grace = max(0.0, self._grace - passed)
        run.heard |= bool(found)
        return found

    def _poll(
        self, ready: Callable[[], list[Managed]], earliest: float, silence: float
    ) -> tuple[list[Managed], float]:
        """Gives up after `silence`, unless another thread is running."""
        longest = min((earliest - self._clock.now) / SECOND, PATIENCE if silence else _WHILE_BUSY)
        start = real_monotonic()
        while True:
            busy = self._outside.threads_ran()
            found, passed = ready(), real_monotonic() - start
            if found or passed >= longest or (passed >= silence and not busy):
                break
            real_sleep(min(_FIRST_NAP + passed / 20, _LONGEST_NAP))
        if silence:
            self._run.waited += passed
            self._clock.now += round(min(passed, longest) * SECOND) if found else 0
        return found, passed
