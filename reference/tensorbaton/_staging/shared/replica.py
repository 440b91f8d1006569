"""One process's copy of a shared map. Each public method is a command in the log, and takes its sender first.

All copies must stay equal, so nothing here looks at a clock, a file or the process that it runs in.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ..._errors import PeerLost
from ..calls import Call, Put, Read
from ..state import State
from .pool import CallId, Pool

BELLS = 256  # any further holders share one, and may then wake late
INLINE_BYTES = 4096  # an array up to this size travels in the log
_USUAL_DEPTH = 8  # entries for which a map without a capacity keeps spare buffers
_GREATEST_DEPTH = 64

Waiting: TypeAlias = (
    tuple[bool, bool] | None
)  # whether a thread makes the call, and whether it is the last try


class Part:
    """What the state holds in place of an array: its bytes, or the number of the buffer that has them."""

    __slots__ = ("buffer", "inline", "is_peeked", "nbytes", "shape", "size")

    size: int  # a read sets these two: the buffer's size, and whether a peek is copying from it
    is_peeked: bool

    def __init__(self, shape: tuple[int, ...], nbytes: int, inline: bytes, buffer: int) -> None:
        self.shape, self.nbytes, self.inline, self.buffer = shape, nbytes, inline, buffer

    def copy(self) -> "Part":
        return self  # the process that peeks copies later, while it has the buffer in use


class GivenError(Exception):
    """Stands for the error that was given to `close`. Its argument is that error, pickled."""


@dataclass(slots=True)
class Member:
    tag: str
    bell: int
    excused: bool  # it is on its way out, so its end is no loss
    unheard: list[str] = field(default_factory=list)  # the tags of those that were killed
    last_take: tuple[int, Read] | None = None


class _Alarm:
    __slots__ = ("_call", "_pool", "_woken", "in_thread", "rung_at")

    def __init__(self, woken: list[CallId], pool: Pool, call: CallId, in_thread: bool) -> None:
        self._woken, self._pool, self._call, self.in_thread = woken, pool, call, in_thread
        self.rung_at = math.inf

    def ring(self) -> bool:
        self._woken.append(self._call)
        self.rung_at = min(self.rung_at, self._pool.now)
        return True


class Replica:
    def __init__(self, state: State) -> None:
        self.state = state
        self.pool = Pool()
        self.members: dict[int, Member] = {}
        self.waiting: dict[CallId, Call] = {}
        self.woken: list[CallId] = []  # until the replayer has seen them
        self.weight_at_seal = 0

    def weight(self) -> int:
        """About the size of a snapshot."""
        state = self.state
        parts = (len(state.complete) + len(state.incomplete)) * len(state.layout.dtypes)
        return min(state.nbytes, parts * INLINE_BYTES) + 128 * (parts + len(self.pool.buffers))

    def join(self, holder: int, tag: str, excused: bool) -> None:
        if holder not in self.members:
            taken = {member.bell for member in self.members.values()}
            bell = next(itertools.filterfalse(taken.__contains__, range(BELLS)), holder % BELLS)
            self.members[holder] = Member(tag, bell, excused)
            self._size_pool()

    def excuse(self, holder: int) -> None:
        if member := self.members.get(holder):
            member.excused = True

    def leave(self, holder: int) -> None:
        for call in [call for call in self.waiting if call[0] == holder]:
            self._withdraw(call)
        for user in self.pool.users_in(holder):
            self.pool.abandon(user)
        self.members.pop(holder, None)
        self._size_pool()

    def lose(self, holder: int, ended: int) -> None:
        if lost := self.members.get(ended):
            self.leave(ended)
            if not lost.excused:
                for member in self.members.values():
                    member.unheard.append(lost.tag)
                self.state.waiters.wake_all()

    def put(
        self,
        holder: int,
        number: int,
        key: int,
        sent: list[Any],
        nbytes: int,
        whole: bool,
        done_with: list[tuple[int, int]],
        waiting: Waiting,
    ) -> bool:
        """If it succeeds, the reservations that it is `done_with` end, which saves a record."""
        put: Any = waiting and self.waiting.get((holder, number))
        if put is None:
            parts: list[Any] = []
            for part in sent:
                parts.append(part and Part(*part))
            put = Put(key, parts, nbytes, whole)
        if not (self._retry(holder, number, put, waiting) if waiting else self.state.attempt(put)):
            return False
        if nbytes > INLINE_BYTES:
            if not put.delivered:
                self._stage(put.parts, True)
            for reservation, buffer in done_with:
                self.pool.release((holder, reservation), buffer)
        return True

    def read(
        self,
        holder: int,
        number: int,
        key: int | None,
        positions: tuple[int, ...],
        takes: bool,
        waiting: Waiting,
    ) -> Read | None:
        read: Any = (waiting and self.waiting.get((holder, number))) or Read(key, positions, takes)
        if not (self._retry(holder, number, read, waiting) if waiting else self.state.attempt(read)):
            return None
        for part in read.arrays:
            if part.buffer:
                buffer = self.pool.buffers[part.buffer]
                self.pool.use((holder, number), buffer.number, peeks=not takes)
                buffer.staged = not takes
                # Whoever gets a view may write to it, which a peek that is still copying must not see.
                part.size, part.is_peeked = buffer.size, any(buffer.users.values())
        if takes:
            self.members[holder].last_take = number, read
        return read  # type: ignore[no-any-return]

    def forget(self, holder: int, number: int) -> None:
        """Undo a call whose result never reached its caller."""
        self._withdraw((holder, number))
        member = self.members.get(holder)
        if member and member.last_take and member.last_take[0] == number:
            read, member.last_take = member.last_take[1], None
            if self.state.give_back(read):
                self._stage(read.arrays, True)
        self.pool.abandon((holder, number))

    def clear(self, holder: int) -> None:
        held = [*self.state.complete.values(), *self.state.incomplete.values()]
        self.state.clear()
        for parts in held:
            self._stage(parts, False)

    def close(self, holder: int, error: bytes | None) -> None:
        self.state.close(None if error is None else GivenError(error))
        self._size_pool()

    def reserve(self, holder: int, number: int, nbytes: int, size: int) -> tuple[int, int, bool]:
        return self.pool.reserve((holder, number), nbytes, size)

    def release(self, holder: int, number: int, buffer: int) -> None:
        member = self.members.get(holder)
        if member and member.last_take and member.last_take[0] == number:
            member.last_take = None  # it can no longer be undone
        self.pool.release((holder, number), buffer)

    def fork(self, holder: int) -> None:
        self.pool.inherit(holder)

    def trim(self, holder: int, before: float) -> None:
        self.pool.trim(before)

    def pass_over(self, holder: int, before: float) -> None:
        """Calls that were woken before then and have not answered lose their place: they may be stopped."""
        for name in self.slow_to_answer(before):
            self._withdraw(name)

    def slow_to_answer(self, before: float) -> list[CallId]:
        """Not a command."""
        calls: list[tuple[CallId, Any]] = list(self.waiting.items())
        return [
            name
            for name, call in calls
            if call.alarm.rung_at < before and not getattr(call, "delivered", False)
        ]

    def _retry(self, holder: int, number: int, call: Call, waiting: tuple[bool, bool]) -> bool:
        name, (in_thread, last_chance), unheard = (holder, number), waiting, self.members[holder].unheard
        self.waiting.pop(name, None)
        call.alarm = _Alarm(self.woken, self.pool, name, in_thread)
        if self.state.retry(call, last_chance or bool(unheard)):
            return True
        if unheard:
            pid = unheard.pop(0).split("-")[1]
            raise PeerLost(
                f"process {pid} was killed while it held {self.state.layout.owner}, which is still usable"
            )
        if not last_chance:
            self.waiting[name] = call
        return False

    def _withdraw(self, name: CallId) -> None:
        if call := self.waiting.pop(name, None):
            self.state.withdraw(call)

    def _stage(self, parts: list[Any], staged: bool) -> None:
        for part in parts:
            if part and part.buffer:
                self.pool.stage(part.buffer, staged)

    def _size_pool(self) -> None:
        entries = min(self.state.capacity or _USUAL_DEPTH, _GREATEST_DEPTH) + 2 * len(self.members)
        self.pool.most_spare = 0 if self.state.closed else entries * len(self.state.layout.dtypes)
        self.pool.trim()
