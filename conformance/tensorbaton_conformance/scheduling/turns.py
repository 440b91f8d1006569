"""Lets one thread run at a time: each of the others sleeps at a gate of its own until it is given the turn."""

import _thread
from collections.abc import Callable

from .clock import Clock
from .runs import Ending, Run, Turn
from .schedule import Conditions
from .threads import Managed, managed, real_acquire, real_join, real_release
from .unsteered import poll

_SIGNAL_LATENCY = 0.05  # seconds


class Turns:
    """The part of the scheduler that chooses nothing. It is a base class, so that a step pays for no extra lookup."""

    def __init__(self) -> None:
        self.clock = Clock()
        self.start_tracing: Callable[[], None] = lambda: None
        self.stop_tracing: Callable[[], None] = lambda: None
        self.threads: list[Managed] = []  # those that live, by number; the test's own is first
        self.running: Managed | None = None
        self.handover = _thread.allocate_lock()  # guards `away`, the one thing that the watchdog also changes
        self.run = Run(Conditions())
        self.steps = 0
        self.tracing = False
        self.paused = False  # threads switch only when they wait or give way
        self._recording = False
        self._turn = Turn(0)
        self._ended: Managed | None = None  # its thread may not be quite gone
        self._interrupted = False

    def _switch(self, me: Managed, chosen: Managed, ending: Ending) -> None:
        self._record_turn(chosen, ending)
        if chosen is not me:
            self._park(me, chosen)
        self._raise_pending(me)

    def _give(self, chosen: Managed, ending: Ending) -> None:
        self._record_turn(chosen, ending)
        self.running = chosen
        real_release(chosen.gate)

    def _record_turn(self, chosen: Managed, ending: Ending) -> None:
        if self._recording:
            self._turn.ending = ending
            wait = chosen.wait
            self._turn = Turn(chosen.number, wait is not None and not wait.ready())
            self.run.turns.append(self._turn)

    def _raise_pending(self, me: Managed) -> None:
        if me.error is not None:
            error, me.error, me.aborted_at = me.error, None, self.steps
            raise error

    def resume(self, me: Managed) -> None:
        """A new thread waits here for its first turn."""
        self._park(me)
        if me.scheduler is self:
            self._trace_to_match(me)
        self._raise_pending(me)

    def _park(self, me: Managed, successor: Managed | None = None) -> None:
        """Wake `successor`, and sleep until given the turn or until the search is over."""
        while True:
            try:
                if successor is not None:  # inside the `try`, so that no signal unwinds us without the turn
                    self.running, gate, successor = successor, successor.gate, None
                    real_release(gate)
                # A signal that comes just before a sleep does not end it, and only the main thread can handle it.
                while not real_acquire(me.gate, True, -1 if me.origin is not None else _SIGNAL_LATENCY):
                    pass
                break
            except BaseException as error:  # from a signal handler; it is raised once the turn is back
                if self._interrupted:
                    raise
                me.error, me.wait, self._interrupted = error, None, True
                if self.running is me:
                    real_acquire(me.gate, True, 0.1)
                    break
        if me.polls:
            self.stop_tracing()
            poll(me, self.clock)
            if me.scheduler is not None:
                me.scheduler.start_tracing()
        if me.scheduler is not None:
            me.scheduler.take_turn(me)

    def take_turn(self, me: Managed) -> None:
        if me.number == 0:
            self._interrupted = False
        if me.paused != self.paused:
            self._trace_to_match(me)
        if (ended := self._ended) is not None:
            self._ended = None
            real_join(ended.thread, 1.0)  # so that `is_alive` agrees with us

    def _trace_to_match(self, me: Managed) -> None:
        me.paused = self.paused
        if self.paused:
            self.stop_tracing()
        elif self.tracing:
            self.start_tracing()

    def take_those_away(self) -> list[Managed]:
        """They are steered no longer."""
        real_acquire(self.handover)
        away = [thread for thread in self.threads if thread.away]
        for thread in away:
            self.threads.remove(thread)
            thread.scheduler = None
            del managed[thread.ident]
        real_release(self.handover)
        return away

    def _come_back(self, me: Managed) -> bool:
        """Whether the thread is still steered."""
        real_acquire(self.handover)
        was_away, me.away = me.away, False
        real_release(self.handover)
        if was_away and me.scheduler is self:
            self._park(me)
            self._raise_pending(me)
        return me.scheduler is self
