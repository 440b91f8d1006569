"""What a shared map has in place of its own state: calls become commands, and arrays go to and from buffers."""

import contextlib
import errno
import functools
import math
import os
import pickle
import threading
import time
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

import numpy as np

from ..._deadline import Deadline
from ..._helpers import cores, share_out
from ..._storage import sweep
from ..calls import Call, Put, Read, ThreadAlarm
from ..layout import Array, Layout
from ..state import State
from .buffers import Lease, size_for
from .membership import LOOK_SECONDS, Anchor, Membership
from .replica import INLINE_BYTES, GivenError, Replica, Waiting

_T = TypeVar("_T")

# A call that would wait first watches the log for this long, which costs less than to queue, sleep and be woken.
_WATCH_SECONDS = 100e-6
_BYTES_TO_A_THREAD = 2**20
_MOST_THREADS = 4


class Holder:
    last_reader: int | None = None  # the map notes it for either kind of state

    def __init__(self, layout: Layout, membership: Membership) -> None:
        self._layout, self._membership = layout, membership
        self._given: dict[
            bytes, tuple[BaseException, TracebackType | None]
        ] = {}  # to `close`, in this process

    @classmethod
    def of_new(cls, state: State) -> "Holder":
        return cls(state.layout, Membership(Anchor.new(), Replica(state)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Holder, (self._layout, self._membership)

    def attempt(self, call: Call) -> bool:
        call.number = next(self._membership.numbers)
        if isinstance(call, Put):
            self._write(call)
        membership = self._membership
        if membership.last_seen.state.looks_blocked(call):
            end = time.monotonic() + _WATCH_SECONDS
            while membership.replica().state.looks_blocked(call) and time.monotonic() < end:
                os.sched_yield()
        if isinstance(call, Put):
            membership.make_room(INLINE_BYTES * len(call.sent))
        elif not (state := membership.last_seen.state).closed and (
            not call.takes or state.looks_blocked(call)
        ):
            membership.make_room(0)
        return self._try(call, None)

    def retry(self, call: Call, last_chance: bool) -> bool:
        membership = self._membership
        if last_chance:
            membership.look_around()  # a loss comes before a timeout
        membership.alarms[call.number] = call.alarm
        done = self._try(call, (call.alarm.in_thread, last_chance))
        if done or last_chance:
            membership.alarms.pop(call.number, None)
        elif not call.alarm.in_thread:
            self._start_listener()
        return done

    def abandon(self, call: Call) -> None:
        if self._membership.alarms.get(call.number) is call.alarm:
            self._forget(call.number)

    def sleep(self, call: Call, alarm: ThreadAlarm, deadline: Deadline) -> None:
        """A process has one bell. A lone thread sleeps on it, and otherwise a listener does so for all."""
        membership = self._membership
        if len(membership.alarms) > 1 or not (listening := membership.listening).acquire(blocking=False):
            self._start_listener()
            alarm.sleep(deadline.remaining())
            return
        try:
            bell = membership.bell()
            while not alarm.sleep(0) and (left := deadline.remaining()) != 0:
                if bell.wait(min(left or math.inf, LOOK_SECONDS)):
                    return
                membership.look_around()
        finally:
            listening.release()

    def look(self, at: Callable[[State], _T]) -> _T:
        with self._membership.lock:
            self._membership.look_around()
            return at(self._membership.replica().state)

    def clear(self) -> None:
        self._membership.send("clear")

    def close(self, error: BaseException | None) -> None:
        pickled = None
        if error is not None:
            self._given.setdefault(pickled := _pickled(error), (error, error.__traceback__))
        self._membership.send("close", pickled)

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        return np.empty(shape, dtype) if nbytes <= INLINE_BYTES else self._reserve(nbytes).array(shape, dtype)

    def _write(self, put: Put) -> None:
        """The parts become arrays on buffers, where they are large, which keeps those reserved."""
        sent: list[Any] = []
        put.sent, put.leases = sent, []
        for position, array in enumerate(put.parts):
            if array is None:
                sent.append(None)
            elif array.nbytes <= INLINE_BYTES:
                sent.append((array.shape, array.nbytes, array.tobytes(), 0))
            else:
                written: Any = array
                if not put.in_place:
                    put.parts[position] = written = self.blank(array.shape, array.dtype)
                    put.leases.append(written.base.base)
                    self._copy(written, array)
                sent.append((array.shape, array.nbytes, b"", written.base.base.buffer))

    def _copy(self, target: Array, source: Array) -> None:
        """One core cannot keep the memory busy, so a large copy is shared out if the producers leave some over."""
        producers = max(len(self._membership.last_seen.members) - 1, 1)
        threads = min(target.nbytes // _BYTES_TO_A_THREAD, _MOST_THREADS)
        if threads > 1 and (threads := min(threads, cores() // producers)) > 1 and source.flags.c_contiguous:
            pairs = zip(
                *(np.array_split(array.reshape(-1), threads) for array in (target, source)), strict=True
            )
            share_out([functools.partial(np.copyto, *pair) for pair in pairs], threads)
        else:
            np.copyto(target, source)

    def _reserve(self, nbytes: int) -> Lease:
        try:
            return self._reserve_size(nbytes, size_for(nbytes))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        if self._membership.last_seen.pool.spare:
            self._membership.send("trim", math.inf)
        sweep()
        return self._reserve_size(nbytes, nbytes)

    def _reserve_size(self, nbytes: int, size: int) -> Lease:
        membership = self._membership
        membership.make_room(0)
        number = next(membership.numbers)
        try:
            return self._lease(number, *membership.send("reserve", number, nbytes, size))
        except BaseException:
            self._forget(number)
            raise

    def _lease(self, number: int, buffer: int, size: int, new: bool = False) -> Lease:
        membership = self._membership
        release = functools.partial(membership.send_soon, membership.id, "release")
        return Lease(membership.buffers.mapping(buffer, size, new), buffer, number, release)

    def _try(self, call: Call, waiting: Waiting) -> bool:
        membership = self._membership
        with membership.lock:  # until a take is safe with its caller, since only the last can be undone
            try:
                if isinstance(call, Put):
                    done_with = call.leases and [(lease.call, lease.buffer) for lease in call.leases]
                    result = membership.send(
                        "put", call.number, call.key, call.sent, call.nbytes, call.whole, done_with, waiting
                    )
                    for lease in call.leases if result is True else ():
                        lease.mark_released()
                else:
                    result = membership.send(
                        "read", call.number, call.key, call.positions, call.takes, waiting
                    )
                    if type(result) is Read:
                        self._collect(call, result)
                        return True
            except BaseException:
                self._forget(call.number)
                raise
        if not isinstance(result, Exception):
            return bool(result)
        membership.alarms.pop(call.number, None)
        try:
            if isinstance(result, GivenError):
                raise self._error(result)
            raise result from (result.__cause__ and self._error(result.__cause__))
        finally:
            del result  # or its traceback would keep it, and with it this call's buffers

    def _collect(self, read: Read, done: Read) -> None:
        arrays, on_buffers, dtypes = [], [], self._layout.dtypes
        parts: list[Any] = done.arrays
        for place, part in enumerate(parts):
            dtype = dtypes[read.positions[place]]
            if part.buffer:
                view = self._lease(read.number, part.buffer, part.size).array(part.shape, dtype)
                on_buffers.append(view)  # a lease that ended now would end the chance to undo the get
                arrays.append(view.copy() if part.is_peeked or Lease.are_many() else view)
            else:
                arrays.append(np.ndarray(part.shape, dtype, bytearray(part.inline)))
        read.found, read.arrays = done.found, arrays

    def _forget(self, number: int) -> None:
        membership = self._membership
        with membership.lock:
            membership.alarms.pop(number, None)
            membership.notify("forget", number)

    def _error(self, given: BaseException) -> BaseException:
        if (pickled := given.args[0]) not in self._given:
            return _unpickled(pickled)
        error, trace = self._given[pickled]
        return error.with_traceback(trace)

    def _start_listener(self) -> None:
        membership = self._membership
        with membership.lock:
            if not (membership.listener and membership.listener.is_alive()):
                name = "tensorbaton staging listener"
                membership.listener = threading.Thread(
                    target=_listen, args=[membership], name=name, daemon=True
                )
                membership.listener.start()


def _listen(membership: Membership) -> None:
    """Replaying the log wakes this process's calls."""
    with membership.listening:
        rang = False
        while True:
            with membership.lock:
                if not membership.alarms:
                    membership.listener = None
                    return
                try:
                    membership.replica() if rang else membership.look_around()
                    bell = membership.bell()
                except Exception:
                    membership.listener = None
                    for alarm in list(membership.alarms.values()):
                        alarm.ring()  # each meets the error for itself
                    return
            rang = bell.wait(LOOK_SECONDS)


def _pickled(error: BaseException) -> bytes:
    text = "".join(traceback.format_exception(error)).rstrip()
    try:
        return pickle.dumps((text, pickle.dumps(error)))
    except Exception:
        return pickle.dumps((text, b""))


def _unpickled(pickled: bytes) -> BaseException:
    """An error that does not survive pickling, or that would end this process quietly, is quoted by another."""
    text, original = pickle.loads(pickled)
    error: BaseException = RuntimeError(f"the staging map was closed with {text.splitlines()[-1]}")
    with contextlib.suppress(Exception):
        if isinstance(copy := pickle.loads(original), Exception | KeyboardInterrupt):
            error = copy
    error.add_note(f"In the process that closed the map:\n{text}")
    return error
