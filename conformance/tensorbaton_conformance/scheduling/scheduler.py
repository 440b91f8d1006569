"""Decides at each point which thread runs.

The real primitives keep their state. A thread that would block leaves a test of whether it could go on, and gives up
the turn. Only the thread that has the turn changes anything here.
"""

import math
from collections.abc import Callable, Hashable
from types import FrameType
from typing import TypeAlias

from . import tearing
from .clock import TIE
from .diagnosis import Holders, failure_from, stuck
from .listening import Listener
from .outside import Outside
from .places import NOWHERE, Kind, Place
from .progress import CHECK_EVERY, Progress
from .runs import Deadlock, Ending, Livelock, Run, Stalled, Stuck, Turn
from .schedule import Conditions, Switch
from .sharing import Sharing
from .strategies import Grain, Strategy
from .threads import Abort, Managed, Wait, get_ident, managed, real_acquire, real_release
from .turns import Turns
from .unsteered import poll
from .watching import Watched

Hook: TypeAlias = Callable[[Place], None]

_TURNS_OF_A_LOOP = 256  # in the plain order, before the next thread gets a chance
_MOST_ABORTS = 50  # a thread that swallows more is left asleep for good
_STEPS_TO_UNWIND = 256  # before it is aborted again
_PLAIN = Strategy()
_BETWEEN, _LOOP = Kind.BETWEEN, Kind.LOOP  # looking up a member of an enum is slow
_PRIMITIVES = int(Grain.PRIMITIVES)


class Scheduler(Turns):
    def __init__(self, watched: Watched, outside: Outside, early_timeouts: float) -> None:
        """Timeouts of up to `early_timeouts` microseconds may run out at any moment."""
        super().__init__()
        self.watched, self.outside, self.early_timeouts = watched, outside, early_timeouts
        self.sharing = Sharing(watched)
        self.dormant: list[Managed] = []  # left waiting by earlier schedules; they join in once woken
        self.frozen: list[Managed] = []  # daemons of the schedule before, which this one may start anew
        self.holders: Holders = {}
        self.locks_are_probed = False  # if so, a switch before a release can make a difference
        self.hook: Hook | None = None
        self.origins: set[Hashable] = set()  # of the threads that this run has started
        self.serial = 0  # numbers the objects whose order in a set must repeat
        self.skipped = 0.0  # microseconds, by timeouts that ran out early
        self._strategy = _PLAIN
        self._unshared: set[Place] = set()  # where nothing needs deciding in this run
        self._grain = 0
        self._progress = Progress(self.run.conditions, watched)
        self._listener = Listener(self.run, outside, self.clock)
        self._readings = 0

    def begin(self, main: Managed, strategy: Strategy, conditions: Conditions, hook: Hook | None) -> Run:
        self.run = Run(conditions)
        self._strategy, self._progress, self.hook = strategy, Progress(conditions, self.watched), hook
        self.sharing.next_run()
        self._grain = int(strategy.grain)
        self._unshared = set() if strategy.everywhere else self.sharing.unshared
        self.steps = self.serial = self._readings = 0
        self._listener = Listener(self.run, self.outside, self.clock)
        self._recording, self.tracing = True, False
        self.threads, self.dormant, self.frozen, self.running, self.origins = [], [], [], main, set()
        self.admit(main)
        self._turn = Turn(0)
        self.run.turns.append(self._turn)
        return self.run

    def admit(self, thread: Managed) -> None:
        thread.number, thread.place, thread.visits, thread.holds = len(self.run.names), NOWHERE, {}, False
        self.run.names.append(thread.name)
        self.threads.append(thread)
        self.run.overlapped |= self._recording and len(self.threads) > 2
        if not self.tracing and (thread.number or self.hook):
            self.tracing = True
            self.threads[0].visits.clear()
            if not self.paused:
                self.start_tracing()

    def note_holder(self, me: Managed, lock: object, holds: bool) -> None:
        if holds:
            self.holders.setdefault(id(lock), (lock, me, me.place))
        else:
            self.holders.pop(id(lock), None)
        me.holds = holds or any(holder is me for _, holder, _ in self.holders.values())

    def pause(self, me: Managed, paused: bool) -> None:
        self.paused = paused
        self._progress.advance(self.steps)
        self._trace_to_match(me)

    def stop_recording(self) -> None:
        """What follows only clears up."""
        if self._recording:
            self._recording, self._strategy, self.hook = False, _PLAIN, None
            self.run.steps = self.steps
            self._turn = Turn(0)
            self._progress.shorten()

    def fail(self, thread: Managed, error: BaseException) -> None:
        if self._recording:
            self.run.failure = failure_from(error, thread.number)
            self.stop_recording()

    # Points, at which the running thread could go on

    def step(self, place: Place, frame: FrameType) -> None:
        """Called before each place of watched code, in any thread."""
        me = managed.get(get_ident())
        if (
            me is None
            or me.inside
            or me.unbroken
            or me.paused
            or not self.tracing
            or me.scheduler is not self
        ):
            return
        if me.write is not None:
            self._end_write(me, place)
        if self.hook is not None:
            self.hook(place)
        if place.kind is _BETWEEN:
            return
        me.place = place
        visit = me.visits[place.key] = me.visits.get(place.key, 0) + 1
        if (
            (place in self._unshared or self._grain + me.holds >= _PRIMITIVES)
            and visit % _TURNS_OF_A_LOOP
            and (self.steps + 1) % CHECK_EVERY
            and not me.away
        ):
            self.steps += 1  # most steps end here
            self._turn.places.append(place)
            return
        me.inside = True
        try:
            if me.away and not self._come_back(me):
                return
            if len(self.threads) == 1:
                self._pass(me, place, visit, False, False)
                return
            subject = self.sharing.shared.get(place)
            if subject is None and not visit & (visit - 1):
                subject = self.sharing.observe(me.number, place, visit, frame)
            me.subject = subject
            gives_way = not visit % _TURNS_OF_A_LOOP and place.kind is _LOOP
            self._pass(me, place, visit, subject is not None, gives_way)
            if place.may_write_array and (subject is not None or self._strategy.everywhere):
                self._begin_write(me, place, frame)
        finally:
            me.inside = False

    def point(
        self, me: Managed, action: str, subject: Hashable = None, shared: bool = True, gives_way: bool = False
    ) -> None:
        """Called by a primitive before it acts."""
        me.inside = True
        try:
            if me.scheduler is not self or (me.away and not self._come_back(me)) or me.unbroken:
                return
            if self.dormant:
                self._wake_dormant()
            if self.tracing and (gives_way or not self.paused):
                place, visit = self._visit(me, action)
                me.subject = subject
                self._pass(me, place, visit, shared, gives_way or not visit % _TURNS_OF_A_LOOP)
        finally:
            me.inside = False

    def count_reading(self) -> None:
        """A loop that only reads the clock must see it move, even while nothing is traced."""
        self._readings += 1
        if (excess := self._readings - self.run.conditions.hurry_after) > 0:
            self.clock.now += excess
            self.run.hurried = True

    def _visit(self, me: Managed, action: str) -> tuple[Place, int]:
        place = me.place.inner(action)
        visit = me.visits[place.key] = me.visits.get(place.key, 0) + 1
        return place, visit

    def _pass(self, me: Managed, place: Place, visit: int, shared: bool, gives_way: bool) -> None:
        self.steps += 1
        self._turn.places.append(place)
        if not self.steps % CHECK_EVERY:
            self._check(me)
        # To start a thread and join it, with nothing in between that concerns it, is no overlap.
        if shared and not me.number and me.subject is not None and len(self.threads) > 1:
            self.run.overlapped |= self._recording
        strategy = self._strategy
        asks = (shared or strategy.everywhere) and len(self.threads) > 1 and me.scheduler is self
        if (asks and strategy.considers(me, place, visit)) or (gives_way and me.scheduler is self):
            chosen = self._choose(me, place, visit, self.ready(), gives_way)
            if chosen is not me:
                self._switch(me, chosen, Ending.SWITCHED)

    def _begin_write(self, me: Managed, place: Place, frame: FrameType) -> None:
        # Another process would see the new values, then the old ones again.
        if me.scheduler is not self or self.run.processes:
            return
        try:
            if (target := tearing.target_at(place, frame)) and (self.early_timeouts or len(self.ready()) > 1):
                me.write = (self.steps, tearing.Write(place, *target))
        except Exception:
            return  # if the index or an operand is bad, the write itself will say so

    def _end_write(self, me: Managed, following: Place) -> None:
        began, write = me.write
        me.write = None
        if following.follows is None or following.follows != write.place or began != self.steps or me.away:
            return  # it raised, or it ran code with places of its own
        me.inside = True
        try:
            place, visit = write.place.inner(tearing.HALF_DONE), me.visits[write.place.key]
            if self._strategy.considers(me, place, visit):
                chosen = self._choose(me, place, visit, self.ready(), False)
                if chosen is not me:
                    self._turn.places.append(place)
                    with write.half_done():
                        self._switch(me, chosen, Ending.SWITCHED)
        finally:
            me.inside = False

    def _check(self, me: Managed) -> None:
        if me.doomed and self.steps - me.aborted_at > _STEPS_TO_UNWIND:
            self._abort(me)
        del self._turn.places[16:-256]
        main = self.threads[0]
        leap = self._progress.check(self.steps, self.threads)
        earliest = self._earliest()
        if earliest > self.clock.now:
            self.run.hurried |= self._recording and self._progress.hurries
            self._move_clock(min(self.clock.now + leap, earliest))
        if self._progress.hurries:
            self._thaw()
        if self._progress.is_lost(self.steps, self.threads):
            self.give_up(Livelock)
        if (main.error or self._interrupted) and not main.away:
            if me is main:
                self._raise_pending(me)
            else:
                self._switch(me, main, Ending.SWITCHED)

    # Waits

    def wait(self, me: Managed, wait: Wait) -> bool:
        """Give up the turn until `wait` is ready, or (False) its time has run out."""
        if me.scheduler not in (self, None):  # the thread has outlived this search, and joined another
            return bool(me.scheduler.wait(me, wait))
        me.inside = True
        try:
            if me.scheduler is None or (me.away and not self._come_back(me)):
                me.wait, me.polls = wait, True
                poll(me, self.clock)
                return bool(wait.ready())
            if me.doomed and not self._will_be_released(wait.target, me):
                self._abort(me)
            self.steps += 1
            if not self.steps % CHECK_EVERY:
                self._check(me)
            wait.since, me.wait = self.steps, wait
            wait.whole |= wait.deadline == math.inf or wait.deadline - self.clock.now > self.early_timeouts
            place, visit = self._visit(me, f"waiting: {wait.action}")
            self._turn.places.append(place)
            self._switch(me, self._next(me, place, visit), Ending.WAITS)
            return bool(wait.ready())
        finally:
            me.wait, me.inside = None, False

    def ready(self) -> list[Managed]:
        now = self.clock.now
        return [
            thread
            for thread in self.threads
            if not thread.away and ((wait := thread.wait) is None or wait.ready() or wait.deadline <= now)
        ]

    def _ready_or_woken(self) -> list[Managed]:
        if self.dormant:
            self._wake_dormant()
        return self.ready()

    def _wake_dormant(self) -> None:
        for thread in [thread for thread in self.dormant if thread.wait and thread.wait.ready()]:
            self.dormant.remove(thread)
            self.admit(thread)

    def _thaw(self) -> bool:
        """The test seems to wait for something, and has not replaced these threads: so it may count on them."""
        needed = [thread for thread in self.frozen if thread.origin not in self.origins]
        for thread in needed:
            self.frozen.remove(thread)
            self.inherit(thread)
        self._wake_dormant()
        return bool(needed)

    def inherit(self, thread: Managed) -> None:
        if thread.wait is not None and thread.wait.deadline == math.inf:
            self.dormant.append(thread)
        else:
            self.admit(thread)

    def _next(self, me: Managed, place: Place, visit: int) -> Managed:
        """Who runs now that `me` cannot."""
        return self._choose(me, place, visit, self._ready_or_woken() or self._idle(), True)

    def _choose(
        self, me: Managed, place: Place, visit: int, ready: list[Managed], gives_way: bool
    ) -> Managed:
        plain = me
        if gives_way:
            plain = next((thread for thread in ready if thread.number > me.number), ready[0])
        if self.paused:
            return plain
        if self.early_timeouts and self._strategy.wakes_early():
            ready = [
                thread
                for thread in self.threads
                if thread in ready or (thread.wait is not None and not thread.wait.whole)
            ]
        if len(ready) == 1:
            return ready[0]
        chosen = self._strategy.choose(me, place, visit, ready, plain)
        if chosen is not plain:
            self.run.switches.append(Switch(me.number, place.key, visit, chosen.number, place.line))
            if plain is me and me.wait is None:
                self.run.forced.append(self.run.switches[-1])
            if self.early_timeouts and chosen.wait is not None and not chosen.wait.ready():
                self.skipped += max(0, chosen.wait.deadline - self.clock.now)
                self._move_clock(chosen.wait.deadline)
        return chosen

    def _earliest(self) -> float:
        return min((thread.wait.deadline for thread in self.threads if thread.wait), default=math.inf)

    def _move_clock(self, moment: float) -> None:
        deadlines = [thread.wait.deadline for thread in self.threads if thread.wait]
        ties = [
            deadline for deadline in deadlines if moment < deadline <= moment + TIE and moment in deadlines
        ]
        self.clock.now = int(max(self.clock.now, moment, *ties))

    def _idle(self) -> list[Managed]:
        """Nobody can run: hear what is outside, then move the clock, and failing that give up."""
        self._progress.rest(self.steps)
        if self._thaw() and (ready := self.ready()):
            return ready
        while True:
            earliest = self._earliest()
            if ready := self._listener.listen(self.threads, earliest, self._ready_or_woken, self._recording):
                return ready
            if earliest < math.inf:
                self._move_clock(earliest)
            else:
                self.give_up(Stalled if self._listener.expects(self.threads) else Deadlock)
            if ready := self.ready():
                return ready

    def give_up(self, kind: type[Stuck]) -> None:
        main = self.threads[0]
        if self._recording:
            self.run.failure = stuck(kind, self.threads, self.holders, self.watched, self.outside)
            self.stop_recording()
        self._progress.shorten()
        # The test's thread cannot be reached while it is in the kernel; unwinding the rest may free it.
        for thread in self.threads[1:] if main.away else [main]:
            thread.error, thread.wait = Abort(), None

    def _will_be_released(self, lock: object, me: Managed) -> bool:
        """A thread that unwinds may need a lock to tidy up: to leave a condition's list of waiters, for one."""
        holder = self.holders.get(id(lock), (None, me))[1]
        return holder is not me and not holder.done and holder.wait is None

    def _abort(self, me: Managed) -> None:
        me.aborted_at = self.steps
        me.aborts += 1
        if me.aborts > _MOST_ABORTS:
            me.inside = True
            me.thread._delete()  # type: ignore[attr-defined]
            self.leave(me, ends=False)
            real_acquire(me.gate)
        raise Abort

    # Threads that end, or are lost from sight

    def leave(self, me: Managed, ends: bool = True) -> None:
        """The thread's last act under the scheduler."""
        me.inside = True
        steered = me.scheduler is self and (not me.away or self._come_back(me))
        me.done = True
        if steered:
            del managed[me.ident]
            self.threads.remove(me)
            self._progress.rest(self.steps)
            chosen = self._next(me, NOWHERE.inner("end"), 1)
            self._ended = me if ends else None
            self._give(chosen, Ending.ENDED)

    def take_turn_from(self, thread: Managed, steps: int, what: str, lost: float) -> None:
        """For the watchdog: `thread` is somewhere that we cannot see, so let another run."""
        real_acquire(self.handover)
        thread.away = True  # set before `inside` is read, which the thread does the other way round
        taken = thread.away = not thread.inside and self.steps == steps and self.running is thread
        real_release(self.handover)
        if taken:
            self.outside.name(what)
            self.run.waited += lost
            self._give(self._next(thread, NOWHERE.inner("away"), 1), Ending.AWAY)
