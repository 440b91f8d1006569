"""One round of one case: the sides' tests are under way together, and get the turn one after the other."""

import contextlib
import math
import os
import signal
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from typing import Any

import psutil

from tensorbaton_benchmarks.sampling import Profile
from tensorbaton_benchmarks.turns import Done, Ready, Turn
from tensorbaton_conformance.results import Outcome, Status
from tensorbaton_conformance.workers.reaper import descendants
from tensorbaton_conformance.workers.watch import Limits

from .sessions import Session

# Short, so that the sides meet the machine in the same state. Threads need longer to get into their stride.
_TURN_SECONDS = 0.001
_CONTENDED_TURN_SECONDS = 0.01
_MOST_CALLS = 10**8


@dataclass(frozen=True)
class Length:
    """A round lasts for `seconds` and for `calls`, but no longer than the test's `max_time`.

    Without `seconds`, it is one call.
    """

    seconds: float
    calls: int = 0
    profile: bool = False


@dataclass
class Timed:
    """One side's round."""

    outcome: Outcome = field(default_factory=lambda: Outcome(Status.PASSED))
    ready: Ready | None = None
    turns: list[Turn] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    """One for each rank."""
    libraries: set[str] = field(default_factory=set)
    contended: bool = False

    @property
    def calls(self) -> int:
        return sum(turn.calls for turn in self.turns)

    @property
    def samples(self) -> list[float]:
        """Seconds per operation, in each turn."""
        assert self.ready is not None
        return [max(turn.seconds, 1e-12) / (turn.calls * self.ready.operations) for turn in self.turns]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.samples, [turn.calls for turn in self.turns])


class _Player:
    """The processes of one side's test: one, or one for each rank."""

    def __init__(self, session: Session) -> None:
        self.timed, self.playing = Timed(), True
        self._session, self._own, self._others, self._waited = session, 0.0, 0.0, False
        self._links: list[Connection] = []
        self.pids: list[int] = []
        self._family: list[int] = []

    def gather(self) -> None:
        while len(self._links) < (self.timed.ready.ranks if self.timed.ready else 1):
            if (link := self._session.accept()) is None:
                raise EOFError
            self._links.append(link)
            self.timed.ready = link.recv()
            self.pids.append(self.timed.ready.pid)

    def order(self, calls: int, profile: bool = False) -> Turn:
        """On ranks, the slowest one's time counts."""
        self._signal(signal.SIGCONT)
        for link in self._links:
            link.send((calls, profile))
        replies = [self._receive(link) for link in self._links]
        if ends := [reply for reply in replies if isinstance(reply, Done)]:
            self.playing, self.timed.profiles = False, [end.profile for end in ends]
            self.timed.libraries = {library for end in ends for library in end.libraries}
        turns = [reply.last if isinstance(reply, Done) else reply for reply in replies]
        turn = max(turns, key=lambda one: one.seconds)
        self._own, self._others = self._own + turn.own, self._others + turn.others
        self._waited |= turn.waited_for_others
        assert self.timed.ready is not None
        declared = self.timed.ready.contended or self.timed.ready.ranks > 1
        self.timed.contended = declared or self._waited or self._others > 0.05 * self._own
        if self.timed.contended:  # what it has left to its threads must not be done in the other side's time
            self._family = self._family or [
                *self.pids,
                *(one.pid for pid in self.pids for one in descendants(pid)),
            ]
            self._signal(signal.SIGSTOP)
        return turn

    def _receive(self, link: Connection) -> Any:
        if not self._session.has_word(link):
            raise EOFError
        return link.recv()

    def _signal(self, number: int) -> None:
        for pid in list(self._family):
            try:
                os.kill(pid, number)
            except (ProcessLookupError, PermissionError):
                self._family.remove(pid)

    def release(self) -> None:
        """Lets the test go on. If it is still taking turns, it fails."""
        self._signal(signal.SIGCONT)
        for link in self._links:
            with link, contextlib.suppress(OSError):
                if not self.playing:
                    link.send(None)


class _OneCore:
    """Cores differ in speed from one moment to the next, so sides with one thread take their turns on the same."""

    def __init__(self) -> None:
        self._before: dict[int, set[int]] | None = None
        self._core: set[int] = set()

    def share(self, pids: list[int]) -> None:
        if self._before is None:
            self._before = {}
            with contextlib.suppress(OSError, psutil.Error):
                self._core = {psutil.Process(pids[0]).cpu_num()}
                for pid in (*pids, 0):  # this thread too, so that the core is never put to sleep
                    if self._core <= (allowed := os.sched_getaffinity(pid)):
                        self._before[pid] = allowed
                        os.sched_setaffinity(pid, self._core)

    def leave(self) -> None:
        """Also for the threads and processes that were started meanwhile."""
        for pid, allowed in (self._before or {}).items():
            with contextlib.suppress(OSError, psutil.Error):
                family = [psutil.Process(pid), *descendants(pid)] if pid else []
                for thread in [thread.id for one in family for thread in one.threads()] or [0]:
                    if os.sched_getaffinity(thread) == self._core:
                        os.sched_setaffinity(thread, allowed)
        self._before = {}


def time_round(
    sessions: Sequence[Session], id: str, next_id: str | None, length: Length, limits: Limits
) -> list[Timed]:
    """Of one side alone, or of two. If either test fails, both do."""
    players, core = [_Player(session) for session in sessions], _OneCore()
    for session in sessions:
        session.begin(id, next_id, limits)
    try:
        with contextlib.suppress(EOFError, ConnectionError):  # the outcome says why
            for player in players:
                player.gather()
            _play(players, length, core)
    finally:
        core.leave()
        for player in players:
            player.release()
    for session, player in zip(sessions, players, strict=True):
        player.timed.outcome = session.end()
        if player.timed.outcome.status is Status.PASSED and (player.playing or not player.timed.turns):
            player.timed.outcome = Outcome(Status.NOT_RUN, seen="it passed without timing anything")
    return [player.timed for player in players]


def _play(players: list[_Player], length: Length, core: _OneCore) -> None:
    """Both sides make the same calls, so whatever depends on their number comes to both alike."""
    readies = [player.timed.ready for player in players if player.timed.ready]
    counted, max_time = any(one.counted for one in readies), min(one.max_time for one in readies)
    calls, warm, made, spent, number = 1, counted or not length.seconds, 0, 0.0, 0
    costs: list[float] = []
    while playing := [player for player in players if player.playing]:
        enough = spent >= max_time or (spent >= length.seconds and made >= length.calls)
        enough &= number > 0 and (number % 2 == 0 or not length.seconds)
        turns = {}
        # Old, new, new, old: a steady drift then cancels, and neither side always comes after the other.
        for player in playing[:: -1 if number % 2 else 1]:
            stop = enough and not (player.timed.ready and player.timed.ready.counted)
            turns[player] = player.order(0 if stop else calls, length.profile and warm)
        turns = {player: turn for player, turn in turns.items() if turn.calls}
        if not turns:
            continue
        contended = any(player.timed.contended for player in players)
        if not contended and all(turn.running is not None for turn in turns.values()):
            turns = {player: replace(turn, seconds=turn.running or 0) for player, turn in turns.items()}
        # A test's own timer may count far less than the time that passes.
        seconds = max(max(turn.seconds, turn.own) for turn in turns.values())
        costs.append(seconds / max(turn.calls for turn in turns.values()))
        if warm:
            for player, turn in turns.items():
                player.timed.turns.append(turn)
            made, spent, number = made + calls, spent + seconds, number + 1
        if contended:
            core.leave()
        elif warm:
            core.share([pid for player in players for pid in player.pids])
        wanted = _CONTENDED_TURN_SECONDS if contended else _TURN_SECONDS
        fitting = math.ceil(wanted / max(min(costs[-3:]), wanted / _MOST_CALLS))
        warm, calls = warm or fitting <= 2 * calls, min(fitting, 8 * calls)
