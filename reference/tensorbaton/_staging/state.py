"""The entries of one map and the rules for changing them.

A call that waits is woken to try again, and does its own work when it does. So a call that times out,
is interrupted or is cancelled has done nothing, and need only pass its wake-up on. The exception is a
hand-over, where one of two calls must act for both. A get that is interrupted before it has collected
what a put left for it moves the entry into the map. A put has no such way back, so a get acts only for
a thread's put, and wakes a task's, which can be cancelled at any moment, to act for itself.
"""

import math
import threading
from collections import OrderedDict
from types import TracebackType
from typing import Any

from .._errors import Closed
from .calls import Call, Put, Read
from .layout import Layout, Parts
from .order import SmallestKey
from .waiters import Waiters, first


class _Overtaken(Exception):
    """A signal handler or finalizer used the map in the middle of this call, which has changed nothing yet."""


class State:
    def __init__(self, layout: Layout, ordered: bool, capacity: int, memory_limit: int) -> None:
        self.layout = layout
        self.capacity = capacity
        self.memory_limit = memory_limit
        # Guards everything below. Re-entrant, because a signal handler may close the map, and the
        # garbage collector may finish an abandoned task, on a thread that holds it.
        self.lock = threading.RLock()
        self.complete: OrderedDict[int, Parts] = OrderedDict()  # oldest first; no key is in both dicts
        self.incomplete: dict[int, Parts] = {}
        self.nbytes = 0  # of every array in the two dicts
        self.closed = False
        self.error: BaseException | None = None
        self._error_traceback: TracebackType | None = None
        self._smallest = SmallestKey(self.complete) if ordered else None
        self.waiters = Waiters()
        self._latest: Call | None = None  # while a call is tried; if it changes, that has been overtaken

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, lock=threading.RLock())

    def clear(self) -> None:
        with self.lock:
            self._latest = None
            self.waiters.wake_all()  # first, as everywhere, since a call that is woken for nothing does no harm
            complete = OrderedDict[int, Parts]()
            smallest = self._smallest and SmallestKey(complete)
            self.complete, self.incomplete, self.nbytes, self._smallest = complete, {}, 0, smallest

    def close(self, error: BaseException | None) -> None:
        with self.lock:
            self._latest = None
            self.waiters.wake_all()
            if error is not None and self.error is None:
                self.error, self._error_traceback = error, error.__traceback__
            self.closed = True

    def attempt(self, call: Call) -> bool:
        """Do the call if that needs no waiting."""
        with self.lock:
            while True:
                self._latest = call
                try:
                    done = self._try_put(call) if isinstance(call, Put) else self._try_read(call)
                    if done or self._latest is call:
                        self._latest = None
                        return done
                except (_Overtaken, LookupError):
                    if self._latest is call:
                        raise
                except BaseException:
                    self._latest = None
                    self._wake_next()  # Ctrl-C may have come between a change and its wake-ups
                    raise
                if self._smallest:
                    self._smallest.rebuild()

    def retry(self, call: Call, last_chance: bool) -> bool:
        """Try a call that is prepared to wait. It stays among the waiters only if it will try again."""
        with self.lock:
            self.waiters.add(call)
            stays = False
            try:
                done = self.attempt(call)
                stays = not done and not last_chance
            finally:
                if not stays:
                    self.withdraw(call)
            if stays and isinstance(call, Read) and call.key is not None:
                self.waiters.wake_puts_of(call.key)
            elif stays and isinstance(call, Put):
                if not call.whole or call.key in self.waiters.reads_of:
                    self.waiters.add_passer(call, self._completes(call))
                self._wake_passer()  # the others stood back if it was woken for room that has gone since
            return done

    def withdraw(self, call: Call) -> None:
        """Forget a call, and pass on whatever it was woken for or handed. Harmless to repeat."""
        self.waiters.discard(call)
        if isinstance(call, Read) and call.handed is not None:
            put, call.handed, self._latest = call.handed, None, None
            self._store(put, put.parts, completes=True, regardless=True)
        self._wake_next()

    def looks_blocked(self, call: Call) -> bool:
        """A quick guess at whether the call would wait."""
        if isinstance(call, Put):
            return not self._fits(call.whole, call.nbytes)
        return not self.complete if call.key is None else call.key not in self.complete

    def give_back(self, read: Read) -> bool:
        """Undo a get, whatever the bounds. False if its key has been put again since."""
        key, parts = read.found, list(self.complete.get(read.found) or [None] * len(self.layout.dtypes))
        if key in self.incomplete or any(parts[position] is not None for position in read.positions):
            return False
        for position, array in zip(read.positions, read.arrays, strict=True):
            parts[position] = array
        put = Put(key, parts, sum(array.nbytes for array in read.arrays), whole=True)
        self._store(put, parts, completes=True, regardless=True)
        self.complete.move_to_end(key, last=False)
        return True

    def _wake_next(self) -> None:
        if self.complete:
            self.waiters.wake_one_keyless()
        if self.waiters.puts:
            self._wake_puts()

    def _try_put(self, put: Put) -> bool:
        """Store or hand over the parts; False if the put has to wait."""
        if put.delivered:
            return True
        key, parts, nbytes, completes = put.key, put.parts, put.nbytes, put.whole
        if self.closed:
            raise Closed(f"{self.layout.owner} is closed, so key {key} was not put") from self.error
        if key in self.complete:
            raise ValueError(f"{self.layout.owner} already holds key {key}")
        if key in self.incomplete:
            parts = self._joined(put)
            nbytes = sum(part.nbytes for part in parts if part is not None)
            completes = all(part is not None for part in parts)
        if nbytes > self.memory_limit > 0:
            raise ValueError(
                f"{self.layout.owner}: key {key} can never fit, with {nbytes} bytes"
                f" against a memory limit of {self.memory_limit}"
            )
        reads = self.waiters.reads_of.get(key)
        if reads and self._may_come_back(key):
            return False
        if self._may_enter(put, completes) if self.waiters.puts else self._fits(completes, put.nbytes):
            self._store(put, parts, completes)
            return True
        if reads and put.whole:
            for read in list(reads):
                if self._takes_all(read) and self.waiters.wake(read):
                    if self._latest is not put:
                        raise _Overtaken
                    read.handed = put
                    return True
        return False

    def _try_read(self, read: Read) -> bool:
        """Fill in the read's result; False if it has to wait."""
        key = read.key
        if read.handed is not None:
            self._collect(read, read.handed)
            self.waiters.wake_puts_of(read.found)
            return True
        if key is None and self.complete:
            key = self._smallest.first() if self._smallest else first(self.complete)
        if key is None or key not in self.complete:
            return self._try_missing(read)
        parts = self.complete[key]
        arrays, nbytes = [], 0
        for position in read.positions:
            array = parts[position]
            if array is None:
                label = self.layout.label(position)
                raise ValueError(f"{self.layout.owner}: {label} of key {key} has already been taken")
            # A peek copies under the lock: once a get has the array, its caller may write to it.
            arrays.append(array if read.takes else array.copy())
            nbytes += array.nbytes
        read.found, read.arrays = key, arrays
        if read.takes:
            self._remove(read, parts, nbytes)
        return True

    def _try_missing(self, read: Read) -> bool:
        if self._latest is not read:
            raise _Overtaken
        if self.error is not None:
            raise self.error.with_traceback(self._error_traceback)
        if self.closed:
            wanted = "no entry is left" if read.key is None else f"key {read.key} is not there"
            raise Closed(f"{self.layout.owner} is closed, and {wanted}")
        if read.key is not None and read.key not in self.incomplete and self._takes_all(read):
            for put in list(self.waiters.puts_of.get(read.key, ())):
                if put.whole and not put.delivered and put.alarm.in_thread:
                    self._collect(read, put)
                    self.waiters.wake(put)
                    if self._latest is not read:
                        raise _Overtaken
                    put.delivered = True
                    self.withdraw(put)
                    return True
        return False

    def _may_come_back(self, key: int) -> bool:
        """Whether the key's last entry has been handed to a get that has not collected it."""
        return any(read.handed for read in list(self.waiters.reads_of.get(key, ())))

    def _takes_all(self, read: Read) -> bool:
        return read.takes and len(read.positions) == len(self.layout.dtypes)

    def _collect(self, read: Read, put: Put) -> None:
        read.arrays = [array for position in read.positions if (array := put.parts[position]) is not None]
        read.found, read.handed = put.key, None

    def _joined(self, put: Put) -> Parts:
        parts = list(self.incomplete[put.key])
        for position, part in enumerate(put.parts):
            if part is not None:
                if parts[position] is not None:
                    label = self.layout.label(position)
                    raise ValueError(f"{self.layout.owner} already holds {label} of key {put.key}")
                parts[position] = part
        return parts

    # In the next two methods no call separates the look at `_latest` from the change of the entries and of
    # their byte count. That leaves a signal handler no place to run between them.

    def _store(self, put: Put, parts: Parts, completes: bool, regardless: bool = False) -> None:
        key, waiters = put.key, self.waiters
        if key in waiters.puts_of:
            waiters.wake_puts_of(key)
        if completes:
            if key in waiters.reads_of:
                waiters.wake_reads_of(key)
            if waiters.keyless:
                waiters.wake_one_keyless()
            if self._smallest:
                self._smallest.add(key)
        if self._latest is not put and not regardless:
            raise _Overtaken
        if completes:
            if key in self.incomplete:
                del self.incomplete[key]
            self.complete[key] = parts
        else:
            self.incomplete[key] = parts
        self.nbytes += put.nbytes

    def _remove(self, read: Read, parts: Parts, nbytes: int) -> None:
        key, positions = read.found, read.positions
        rest = None if len(positions) == len(parts) else _without(parts, positions)
        if self._latest is not read:
            raise _Overtaken
        if rest is None:
            del self.complete[key]
        else:
            self.complete[key] = rest
        self.nbytes -= nbytes
        if self.waiters.puts:
            self._wake_puts()

    def _fits(self, entries: int, nbytes: float) -> bool:
        if entries and len(self.complete) + entries > self.capacity > 0:
            return False
        return not (nbytes and self.nbytes + nbytes > self.memory_limit > 0)

    def _completes(self, put: Put) -> bool:
        if put.whole:
            return True
        earlier = self.incomplete.get(put.key, put.parts)
        return all(old is not None or new is not None for old, new in zip(earlier, put.parts, strict=True))

    def _may_enter(self, put: Put, completes: bool) -> bool:
        """Whether there is room, and taking it is fair to the put that has waited longest."""
        if not self._fits(completes, put.nbytes):
            return False
        if not self.waiters.puts or (oldest := first(self.waiters.puts) or put) is put:
            return True
        slot = self._completes(oldest)
        if self._fits(completes and 1 + slot, put.nbytes and put.nbytes + oldest.nbytes):
            return True
        # The room that the oldest lacks may come free only after this entry has been finished or read.
        is_awaited = put.key in self.incomplete or put.key in self.waiters.reads_of
        return is_awaited and not self._fits(slot, oldest.nbytes)

    def _wake_puts(self) -> None:
        """Wake the oldest put if it fits, which wakes the next as it leaves; else any that may pass it."""
        waiters = self.waiters
        while oldest := first(waiters.puts):
            if not self._fits(self._completes(oldest), oldest.nbytes):
                break
            if waiters.wake(oldest):
                return
        self._wake_passer()

    def _wake_passer(self) -> None:
        """Wake one put that may pass the oldest, and wakes the next as it leaves.

        A map that stays full must not cost a look at every waiter, so first ask whether the smallest could fit.
        """
        waiters = self.waiters
        if not waiters.passers or not any(
            least < math.inf and self._fits(slot, least) for slot, least in enumerate(waiters.least_bytes)
        ):
            return
        least, oldest = [math.inf, math.inf], first(waiters.puts)
        for put in waiters.each_passer():
            completes = self._completes(put)
            may_pass = put is not oldest and self._may_enter(put, completes)
            if may_pass and not self._may_come_back(put.key) and waiters.wake(put):
                return
            least[completes] = min(least[completes], put.nbytes)
        waiters.least_bytes = least


def _without(parts: Parts, positions: tuple[int, ...]) -> Parts | None:
    """The parts that remain, or None if none does."""
    rest = [None if position in positions else part for position, part in enumerate(parts)]
    return rest if any(part is not None for part in rest) else None
