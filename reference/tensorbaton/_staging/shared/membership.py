"""One process's place among the holders of a map: it sends commands, rings bells, and notices who has ended."""

import contextlib
import itertools
import multiprocessing
import multiprocessing.util
import os
import threading
import time
import weakref
from typing import Any, NoReturn

from ..._bell import BELL_BYTES, Bell
from ..._errors import Closed
from ..._process_tags import has_ended, own_tag
from ..._storage import SharedStorage, folder, mappings
from ..calls import Alarm
from .buffers import Buffers
from .follower import Command, Follower
from .replica import BELLS, Replica

LOOK_SECONDS = 0.1  # how often the others' processes are looked at
_SPARE_SECONDS = 1.0  # a buffer that nobody has wanted for this long is given back

_ANSWER_SECONDS = 0.5  # a call that has been woken keeps its place for this long
_FOLLOWERS_KEPT = 4

_memberships: "weakref.WeakValueDictionary[str, Membership]" = weakref.WeakValueDictionary()
# Of maps that a worker has dropped. If its next task brings one again, it need not replay the whole log.
_kept: dict[str, Follower] = {}
_is_exiting = False


class Anchor(SharedStorage):
    """It holds the bells. The map's other files last as long as it does."""

    @classmethod
    def new(cls) -> "Anchor":
        anchor = cls.create((BELLS, BELL_BYTES), "uint8", f"{folder.HAS_FILES}{os.urandom(12).hex()}")
        for memory in anchor.array:
            Bell(memory, new=True)
        os.mkdir(folder.files_of(anchor.path), 0o700)
        return anchor

    def __reduce__(self) -> NoReturn:
        raise TypeError("a shared StagingMap cannot be pickled or copied; pass it through multiprocessing")


class Membership:
    id = 0  # until it has joined
    _was_dropped = False
    last_seen: Replica  # for hints alone, since it may be behind or half changed

    def __init__(self, anchor: Anchor, new: Replica | None) -> None:
        self.anchor, self._folder = anchor, folder.files_of(anchor.path)
        self._bells: dict[int, Bell] = {}
        self.buffers = Buffers(self._folder)
        # None while it is in use, so that a call which is interrupted, or which interrupts, loads its own.
        self._follower = Follower(self._folder, new) if new else _kept.pop(self._folder, None)
        self.start_afresh()
        _memberships[anchor.path] = self
        multiprocessing.util.register_after_fork(self, _join_unless_in_a_pool)
        self.look_around()

    @classmethod
    def of(cls, anchor: Anchor) -> "Membership":
        """A process has one for each map, however often the map is sent to it."""
        membership = _memberships.get(anchor.path) or cls(anchor, None)
        membership.look_around()
        return membership

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of, (self.anchor,)

    def _usable_follower(self) -> Follower:
        follower = self._follower
        return follower if follower and follower.log.is_open else Follower(self._folder)

    def make_room(self, nbytes: int) -> None:
        """Before a record that takes nothing out. A full filesystem is met here, with nothing written."""
        with self.lock:
            self._usable_follower().make_room(nbytes)

    def start_afresh(self) -> None:
        self.id = 0
        self.lock = threading.RLock()
        self.numbers = itertools.count()
        self.alarms: dict[int, Alarm] = {}  # of this process's waiting calls
        self.listening = threading.Lock()
        self.listener: threading.Thread | None = None
        self._owed: dict[
            Command, None
        ] = {}  # commands that go with the next record; each is harmless to repeat
        self._next_look = 0.0
        self.buffers.unmap_all()

    def replica(self) -> Replica:
        """Up to date. Hold the lock while reading it."""
        with self.lock:
            follower, self._follower = self._usable_follower(), None
            follower.catch_up()
            self._act_on_others(follower)
            self._follower, self.last_seen = follower, follower.replica
            return follower.replica

    def look_around(self) -> None:
        """Catch up, join if need be, and tell of any holder that has ended and any buffer that is no longer wanted."""
        with self.lock:
            self.id = self.id or int.from_bytes(os.urandom(7))
            replica, now = self.replica(), time.monotonic()
            ended = [
                name for name, member in list(replica.members.items()) if self._has_ended(name, member.tag)
            ]
            self._owed.update({("lose", name): None for name in ended})
            if self.id not in replica.members:  # after those, since a newcomer is not told of earlier losses
                self._owed["join", own_tag(), _is_exiting or self._was_dropped] = None
            if any(buffer.spare_since < now - _SPARE_SECONDS for buffer in list(replica.pool.spare.values())):
                self._owed["trim", now - _SPARE_SECONDS] = None
            if replica.slow_to_answer(now - _ANSWER_SECONDS):
                self._owed["pass_over", now - _ANSWER_SECONDS] = None
            if self._owed:
                self.send()
            self._next_look = now + LOOK_SECONDS
            if ended:
                pool = self.replica().pool
                self.buffers.remove_strays(pool.made, pool.buffers)

    def _has_ended(self, name: int, tag: str) -> bool:
        return name != self.id and has_ended(tag)

    def send(self, name: str = "", *arguments: Any) -> Any:
        """A command's result or refusal."""
        with self.lock:
            now = time.monotonic()
            if name and now > self._next_look:
                self.look_around()
            follower = self._usable_follower()
            owed, self._follower = tuple(self._owed), None
            result = follower.submit((self.id, next(self.numbers), now, owed, name, arguments))
            for command in owed:
                self._owed.pop(command, None)
            if follower.replica.woken or follower.replica.pool.ended:
                self._act_on_own(follower.replica)
            if follower.is_long():
                follower.shorten()
            if follower.woken or follower.ended or follower.has_skipped:
                self._act_on_others(follower)
            self._follower, self.last_seen = follower, follower.replica
            return result

    def send_soon(self, holder: int, *command: Any) -> None:
        """Send a command now if that can be done at once, and otherwise with the next. For finalizers too."""
        if holder != self.id:
            return  # it is the business of the process that this one was forked from
        self._owed[command] = None
        if self.lock.acquire(blocking=False):
            try:
                if self._follower:
                    self.send()
            except (OSError, Closed):
                pass
            finally:
                self.lock.release()

    def bell(self) -> Bell:
        with self.lock:
            return self._bell_of(self.last_seen, self.id)

    def _bell_of(self, replica: Replica, holder: int) -> Bell:
        number = replica.members[holder].bell
        if number not in self._bells:
            self._bells[number] = Bell(self.anchor.array[number], new=False)
        return self._bells[number]

    def _act_on_own(self, replica: Replica) -> None:
        if woken := replica.woken:
            for holder in {call[0] for call in woken if call in replica.waiting}:
                self._bell_of(replica, holder).ring()
            self._wake(woken)
        if ended := replica.pool.ended:
            self.buffers.unmap(ended)
            self.buffers.remove(ended)
            ended.clear()

    def _act_on_others(self, follower: Follower) -> None:
        if follower.has_skipped:
            follower.has_skipped = False
            follower.woken += [(self.id, number) for number in list(self.alarms)]
            self.buffers.unmap_all()
        if follower.woken:
            self._wake(follower.woken)
        if follower.ended:
            self.buffers.unmap(follower.ended)
            follower.ended.clear()

    def _wake(self, woken: list[tuple[int, int]]) -> None:
        for holder, number in woken:
            if holder == self.id and (alarm := self.alarms.get(number)) and not alarm.ring():
                self._owed["forget", number] = None
                self.alarms.pop(number, None)
        woken.clear()

    def notify(self, *command: Any) -> None:
        """For a command that has no result, and that goes with the next if it cannot be sent now."""
        with self.lock, contextlib.suppress(OSError, Closed):
            if self.id:
                self._owed[command] = None
                self.send()

    def __del__(self) -> None:
        if _is_exiting is False:  # late in an exit, the module's names may be gone
            self.notify("leave")
            self.id, self._next_look, self._was_dropped = (
                0,
                0.0,
                True,
            )  # another finalizer may yet make a call
            if self._follower and self._follower.log.is_open and multiprocessing.parent_process():
                _kept[self._folder], self._follower = self._follower, None
                for oldest in list(_kept)[:-_FOLLOWERS_KEPT]:
                    _kept.pop(oldest, None)


def _join_unless_in_a_pool(membership: Membership) -> None:
    """A `Pool` kills its workers as a matter of course, so they count only from their first call."""
    target = getattr(multiprocessing.current_process(), "_target", None)
    if getattr(target, "__module__", None) != "multiprocessing.pool":
        membership.look_around()


def _before_fork() -> None:
    for membership in list(_memberships.values()):
        membership.notify("fork")


def _enter_child() -> None:
    global _is_exiting
    _is_exiting = False
    for membership in list(_memberships.values()):
        membership.start_afresh()


def _excuse_all() -> None:
    global _is_exiting
    _is_exiting = True
    for membership in list(_memberships.values()):
        membership.notify("excuse")


os.register_at_fork(before=_before_fork, after_in_child=_enter_child)
mappings.before_letting_go.append(_excuse_all)
