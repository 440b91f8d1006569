"""A replica, and the place in the log that it has reached."""

import contextlib
import pickle
from typing import Any, TypeAlias

from ..._errors import Closed, PeerLost
from .log import Log, remove
from .pool import Buffer, CallId
from .replica import GivenError, Replica

_SHORT_LOG = 512 * 1024
_RESERVE_BYTES = 64 * 1024
_BYTES_TO_TAKE = 256  # of records, to get one array and release it

Command: TypeAlias = tuple[Any, ...]  # the name of a method of `Replica`, and its arguments
# The sender, a number that makes the record unique, the time, commands that cannot be refused, and one that can.
Record: TypeAlias = tuple[int, int, float, tuple[Command, ...], str, tuple[Any, ...]]


class Follower:
    """An exception from any method may leave it half changed. It is then dropped, and made anew."""

    def __init__(self, folder: str, new: Replica | None = None) -> None:
        self.woken: list[CallId] = []  # by others' records
        self.ended: list[Buffer] = []
        self.has_skipped = new is None  # some records, so that those two lists are not whole
        if new is None:
            self._load(folder)
        else:
            self.replica, self.log = new, Log.first(folder, pickle.dumps(new))
            self.make_room(0)

    def submit(self, record: Record) -> Any:
        """Replay up to this record, and return its command's result or refusal.

        What that record woke and ended is left in the replica's lists, since its sender has to act on it.
        """
        pickled = pickle.dumps(record)
        while True:
            log = self.log
            if earlier := log.read(log.append(pickled)):
                self._replay(earlier)
            if log.successor is None:
                return self._apply(record)
            self._move_on()
            self.catch_up()

    def catch_up(self) -> None:
        while True:
            self._replay(self.log.read())
            if self.log.successor is None:
                return
            self._move_on()

    def make_room(self, nbytes: int) -> None:
        """Before more is put in. What is in can then be taken out, however full the filesystem becomes."""
        state = self.replica.state
        parts = len(state.complete) * len(state.layout.dtypes)
        self.log.make_room(nbytes + _RESERVE_BYTES + parts * _BYTES_TO_TAKE)

    def is_long(self) -> bool:
        """Whether the files are so much larger than the state that a snapshot pays."""
        excess = self.log.offset + self.replica.weight_at_seal - _SHORT_LOG
        return excess > 0 and excess > 4 * self.replica.weight()

    def shorten(self) -> None:
        """If the filesystem has no room for a snapshot, the older files stay until the next one."""
        old = self.log
        try:
            proposed = old.seal()
        except OSError:
            return
        self._replay(self.log.read())
        self._move_on()
        if old.successor != proposed:
            remove(f"{old.folder}/{proposed}.log")
        elif self.log.name == proposed:
            old.give_up_room()
            with contextlib.suppress(OSError):
                self.log.save_snapshot(pickle.dumps(self.replica))
            with contextlib.suppress(OSError):
                self.make_room(0)

    def _replay(self, records: list[bytes]) -> None:
        for record in records:
            self._apply(pickle.loads(record))
        woken, ended = self.replica.woken, self.replica.pool.ended
        if woken or ended:
            self.woken += woken
            self.ended += ended
            del woken[:], ended[:]

    def _apply(self, record: Record) -> Any:
        replica = self.replica
        holder, _, replica.pool.now, owed, name, arguments = record
        for other, *its_arguments in owed:
            getattr(replica, other)(holder, *its_arguments)
        if name and holder not in replica.members:
            return Closed(f"this process has left {replica.state.layout.owner}")
        try:
            return name and getattr(replica, name)(holder, *arguments)
        except (ValueError, Closed, PeerLost, GivenError) as refusal:
            return refusal.with_traceback(None)

    def _move_on(self) -> None:
        try:
            self.log = Log(self.log.folder, str(self.log.successor))
        except FileNotFoundError:
            self._load(self.log.folder)
        else:
            self.replica.weight_at_seal = self.replica.weight()

    def _load(self, folder: str) -> None:
        self.log, snapshot = Log.latest(folder)
        self.replica, self.has_skipped = pickle.loads(snapshot), True
