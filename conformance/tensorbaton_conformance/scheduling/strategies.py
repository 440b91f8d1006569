"""Who runs next. No strategy finds every kind of bug soonest, so a search takes them in turn."""

import enum
import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator

from .places import Place
from .schedule import Switch
from .threads import Managed


class Grain(enum.IntEnum):
    """Where a strategy is asked. The fewer the places, the likelier each order of what is left."""

    SHARED = 0
    UNLOCKED = 1  # not within a critical section, apart from its locks and queues
    PRIMITIVES = 2


class Strategy:
    """The plain order. Others depart from it."""

    everywhere = False  # ask at places that are not known to be shared, too
    grain = Grain.SHARED

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        """Whether `choose` may want another thread here, although `me` can go on."""
        return False

    def wakes_early(self) -> bool:
        """Whether threads whose timeouts have not run out are among the next candidates."""
        return False

    def choose(self, me: Managed, place: Place, visit: int, ready: list[Managed], plain: Managed) -> Managed:
        return plain


class Replay(Strategy):
    everywhere = True

    def __init__(self, switches: Iterable[Switch]) -> None:
        self.unused = {switch[:3]: switch for switch in switches}
        self.refused: list[Switch] = []  # its place was reached, but the other thread could not run

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        return (me.number, place.key, visit) in self.unused

    def wakes_early(self) -> bool:
        return True

    def choose(self, me: Managed, place: Place, visit: int, ready: list[Managed], plain: Managed) -> Managed:
        if (switch := self.unused.pop((me.number, place.key, visit), None)) is None:
            return plain
        for thread in ready:
            if thread.number == switch.to:
                return thread
        self.refused.append(switch)
        return plain


Reached = dict[Place, dict[int, int]]  # the most visits that each thread has paid to each shared place
Moment = tuple[Place, int, int]  # a place, a thread and a visit

_FEW_PROGRAMS = 3

STARTED = "going on from the start of the thread"


class _Random(Strategy):
    def __init__(self, rng: random.Random, reached: Reached) -> None:
        self._rng, self._reached = rng, reached
        self._early = rng.choice((0.0, 0.03, 0.1, 0.4))
        # Or the first threads would always be over before the last have been started.
        self._starts_all = rng.random() < 0.7

    def wakes_early(self) -> bool:
        return self._rng.random() < self._early

    def _note(self, me: Managed, place: Place, visit: int) -> bool:
        """Whether the place is one to switch at."""
        if (visits := self._reached.get(place)) is None:
            visits = self._reached[place] = {}
        if visits.get(me.number, 0) < visit:
            visits[me.number] = visit
        return not (self._starts_all and place.action == STARTED)

    def _moments(self, count: int) -> set[Moment]:
        """Drawn by place and not by step, so that a line which runs once is as likely as one in a loop."""
        rng, moments = self._rng, set()
        for place in rng.choices(list(self._reached), k=count) if self._reached else ():
            thread, visits = rng.choice(list(self._reached[place].items()))
            moments.add(
                (place, thread, rng.choice((1, visits)) if rng.random() < 0.2 else rng.randint(1, visits))
            )
        return moments

    def choose(self, me: Managed, place: Place, visit: int, ready: list[Managed], plain: Managed) -> Managed:
        """Any other thread, unless the strategy has a rule of its own."""
        return self._rng.choice([thread for thread in ready if thread is not me or me.wait] or ready)


class Walk(_Random):
    """A random walk, which switches less at a place the more often it has been there."""

    def __init__(self, rng: random.Random, reached: Reached, everywhere: bool = False) -> None:
        super().__init__(rng, reached)
        self.everywhere = everywhere
        self._chance = rng.choice((0.03, 0.1) if everywhere else (0.15, 0.3, 0.5, 0.8))

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        wanted = self.everywhere or self._note(me, place, visit)
        return wanted and self._rng.random() * (1 + visit // 4) < self._chance


class Uneven(_Random):
    """One thread is slow: between any two of its steps, the others get far. One run thus tries all its windows."""

    def __init__(self, rng: random.Random, reached: Reached) -> None:
        super().__init__(rng, reached)
        self._starts_all, self._seen, self._slow = True, list[Managed](), rng.choice((0, 0, 1, 1, 2))
        self._stride, self._pause = rng.choice((8, 25, 80, 1000)), rng.choice((1, 1, 0.4))

    def _is_slow(self, thread: Managed) -> bool:
        if thread.number and thread not in self._seen:
            self._seen.append(thread)
        return self._seen[self._slow : self._slow + 1] == [thread]

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        chance = self._pause if self._is_slow(me) else 1 / self._stride
        return self._note(me, place, visit) and self._rng.random() < chance

    def choose(self, me: Managed, place: Place, visit: int, ready: list[Managed], plain: Managed) -> Managed:
        slow = [thread for thread in ready if self._is_slow(thread) and thread is not me]
        if slow and self._rng.random() < 0.8:
            return slow[0]
        return super().choose(me, place, visit, ready, plain)


class Bounded(_Random):
    """A few forced switches. Whenever a thread stops, any other may follow."""

    def __init__(self, rng: random.Random, reached: Reached, switches: int) -> None:
        super().__init__(rng, reached)
        self._switches = self._moments(switches)

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        self._note(me, place, visit)
        return (place, me.number, visit) in self._switches


class Among(_Random):
    """Like `Bounded`, with the forced switches taken from those of another schedule."""

    everywhere = True

    def __init__(self, rng: random.Random, switches: list[Switch], most: int) -> None:
        super().__init__(rng, {})
        self._switches = {switch[:3] for switch in rng.sample(switches, min(most, len(switches)))}

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        return (me.number, place.key, visit) in self._switches


class PartialOrder(_Random):
    """POS (Yuan, Yang and Gu, 2018): each step has a random priority, drawn anew when a rival step has run."""

    def __init__(self, rng: random.Random, reached: Reached) -> None:
        super().__init__(rng, reached)
        self._priorities: dict[Managed, float] = {}

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        return self._note(me, place, visit) and (visit <= 8 or self._rng.random() * visit < 8)

    def choose(self, me: Managed, place: Place, visit: int, ready: list[Managed], plain: Managed) -> Managed:
        priorities = self._priorities
        for thread in ready:
            if thread not in priorities:
                priorities[thread] = self._rng.random()
        chosen = max(ready, key=priorities.__getitem__)
        for thread in ready:
            if thread is chosen or (thread.subject == chosen.subject and thread.subject is not None):
                del priorities[thread]
        return chosen


class Priorities(_Random):
    """PCT (Burckhardt and others, 2010): the thread of highest priority runs, and a few times one drops to the end.

    With `crowded`, every thread that comes to that place drops there, too.
    """

    def __init__(
        self, rng: random.Random, reached: Reached, drops: int, crowded: Place | None = None
    ) -> None:
        super().__init__(rng, reached)
        self._priorities: dict[int, float] = {0: 2.0} if self._starts_all else {}
        self._lowest = 0.0
        self._drops, self._crowded = self._moments(drops), crowded
        self._streak, self._longest_streak = 0, rng.choice((50, 200, 1000))

    def considers(self, me: Managed, place: Place, visit: int) -> bool:
        self._note(me, place, visit)
        self._streak += 1
        spins = self._streak > self._longest_streak
        if spins or place is self._crowded or (place, me.number, visit) in self._drops:
            self._drop(me)
            return True
        return visit <= 32 or not visit % 8

    def choose(self, me: Managed, place: Place, visit: int, ready: list[Managed], plain: Managed) -> Managed:
        if plain is not me and me.wait is None and place.action == "sleep":
            self._drop(me)
        priorities = self._priorities
        chosen, highest = plain, -math.inf
        for thread in ready:
            if (priority := priorities.get(thread.number)) is None:
                priority = priorities[thread.number] = self._rng.random()
            if priority > highest:
                chosen, highest = thread, priority
        return chosen

    def _drop(self, me: Managed) -> None:
        self._lowest -= 1
        self._priorities[me.number] = self._lowest
        self._streak = 0


class HeldUp(Priorities):
    """One thread runs ahead up to a moment, and stays there for as long as any other can run."""

    def __init__(self, rng: random.Random, reached: Reached, moment: Moment) -> None:
        super().__init__(rng, reached, 0)
        self._starts_all, self._priorities, self._drops = True, {0: 2.0, moment[1]: 1.5}, {moment}
        self._longest_streak = 10_000


class Mix:
    """The strategies of one search, which share what they have seen."""

    def __init__(self, seed: int | str) -> None:
        self._rng = random.Random(seed)
        self._reached: Reached = {}
        self._crowded: Counter[Place] = Counter()

    def __iter__(self) -> Iterator[Strategy]:
        rng, reached = self._rng, self._reached
        for turn in itertools.count():
            yield PartialOrder(rng, reached)
            yield Priorities(rng, reached, 0, self._least_crowded(reached))
            yield Walk(rng, reached)
            yield Priorities(rng, reached, 1)
            yield Bounded(rng, reached, 1 + turn % 3)
            yield PartialOrder(rng, reached)
            yield Priorities(rng, reached, turn % 2, self._least_crowded(reached))
            yield Priorities(rng, reached, 2 + turn % 2)
            yield Walk(rng, reached, everywhere=turn % 2 == 0)
            yield Priorities(rng, reached, 1 + turn % 4)

    def for_one_of_many(self, count: int, locks: bool, programs: Counter[Place]) -> Iterator[Strategy]:
        """For one of many short programs. `locks`: its code mostly runs under one.

        Bugs last in code that seldom runs. So after that many strategies come more for each place that few
        `programs` have reached.
        """
        unlocked = Reached()
        yield from itertools.islice(self._brief(locks, unlocked), count)
        places = [*unlocked, *(place for place in self._reached if place not in unlocked)]
        programs.update(places)
        if count > 3 and max(programs.values(), default=0) > 2 * _FEW_PROGRAMS:
            rare = [place for place in places if programs[place] <= _FEW_PROGRAMS]
            for place in self._rng.choices(rare, k=min(len(rare), count)):
                yield Priorities(self._rng, self._reached, self._rng.random() < 0.3, place)

    def at_each_place(self, count: int) -> Iterator[Strategy]:
        """For a program whose bugs need one switch: hold up each thread at each place, for up to `count` runs."""
        rng, reached, tried = self._rng, self._reached, set[Moment]()
        yield from (PartialOrder(rng, reached) for _ in range(2))
        while len(tried) < count:
            moments = ((place, thread, 1) for place, visits in reached.items() for thread in visits if thread)
            if not (untried := [moment for moment in moments if moment not in tried]):
                return
            tried.add(moment := min(untried, key=lambda moment: moment[1]))
            yield HeldUp(rng, reached, moment)

    def _brief(self, locks: bool, unlocked: Reached) -> Iterator[Strategy]:
        rng, reached = self._rng, self._reached

        def at(grain: Grain, strategy: Strategy) -> Strategy:
            strategy.grain = grain
            return strategy

        while locks:
            yield at(Grain.PRIMITIVES, PartialOrder(rng, {}))
            yield at(Grain.UNLOCKED, PartialOrder(rng, unlocked))
            yield at(Grain.PRIMITIVES, Walk(rng, {}))
            yield at(Grain.UNLOCKED, Priorities(rng, unlocked, 0, self._least_crowded(unlocked)))
            yield at(Grain.PRIMITIVES, PartialOrder(rng, {}))
            yield at(Grain.UNLOCKED, Uneven(rng, unlocked)) if rng.random() < 0.5 else Walk(rng, reached)
            yield at(Grain.UNLOCKED, Priorities(rng, unlocked, rng.randint(1, 3)))
            yield Priorities(rng, reached, rng.randint(1, 3))
        while True:
            yield Uneven(rng, reached)
            yield Priorities(rng, reached, 0, self._least_crowded(reached))
            yield Priorities(rng, reached, 1)
            yield Uneven(rng, reached)
            yield Priorities(rng, reached, rng.randint(2, 3))
            yield PartialOrder(rng, reached) if rng.random() < 0.5 else Walk(rng, reached)
            yield Priorities(rng, reached, 1, self._least_crowded(reached))
            yield Bounded(rng, reached, rng.randint(1, 4))

    def _least_crowded(self, reached: Reached) -> Place | None:
        """Each place gets its turn, and one that was reached only lately goes first."""
        if not reached:
            return None
        place = min(reached, key=lambda place: self._crowded[place] + 2 * self._rng.random())
        self._crowded[place] += 1
        return place

    def sparing(self, switches: list[Switch], most: int) -> Strategy:
        """One that forces at most that many switches, more often than not from among those given."""
        if self._rng.random() < 0.7:
            return Among(self._rng, switches, most)
        return Bounded(self._rng, self._reached, most)
