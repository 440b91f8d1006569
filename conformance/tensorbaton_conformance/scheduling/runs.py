"""What happened under one schedule."""

import enum
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import TracebackType

from .places import Place
from .schedule import Conditions, Schedule, Switch


class Stuck(AssertionError):
    """The test cannot end."""


class Deadlock(Stuck):
    """Every thread waits for another."""


class Livelock(Stuck):
    """Threads keep running, and get nowhere."""


class Stalled(Stuck):
    """Something that is not steered did not answer, so it cannot be told whether this is a deadlock."""


class Ending(enum.Enum):
    SWITCHED = enum.auto()  # it could have gone on
    WAITS = enum.auto()
    ENDED = enum.auto()
    AWAY = enum.auto()
    FAILED = enum.auto()


@dataclass(slots=True)
class Turn:
    """A stretch in which one thread ran."""

    thread: int
    timed_out: bool = False  # that is how it came to run
    places: list[Place] = field(default_factory=list)  # of a long one, the first and the last
    ending: Ending = Ending.FAILED


@dataclass(frozen=True)
class Failure:
    error: BaseException
    thread: int
    traceback: TracebackType | None
    signature: Hashable  # equal for what is taken to be the same failure


@dataclass
class Run:
    conditions: Conditions
    switches: list[Switch] = field(default_factory=list)
    forced: list[Switch] = field(default_factory=list)  # those at which the thread could have gone on
    turns: list[Turn] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of the threads, by number
    failure: Failure | None = None
    steps: int = 0
    overlapped: bool = False  # at some moment more than one thread could run
    hurried: bool = False  # the clock sped up because threads seemed to spin
    jumped: bool = False  # the clock jumped, or a deadlock was declared, without a real wait
    waited: float = 0.0  # real seconds spent on what is outside
    heard: bool = False  # something outside ended a wait unexpectedly
    processes: int = 0

    @property
    def schedule(self) -> Schedule:
        return Schedule(tuple(self.switches), self.conditions)

    @property
    def preemptions(self) -> int:
        return len(self.forced)

    @property
    def cost(self) -> int:
        """In steps. A count, unless the run depended on something outside."""
        threads_and_turns = 50 * len(self.names) + 10 * len(self.turns)
        return self.steps + threads_and_turns + 50_000 * self.processes + self.cost_of_waiting

    @property
    def cost_of_waiting(self) -> int:
        return round(300_000 * self.waited)
