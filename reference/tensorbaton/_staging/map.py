"""The public face of the staging map: argument checks, then the state under its lock, then waiting."""

import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, NoReturn, Self

from numpy.typing import DTypeLike

from .._deadline import Deadline, checked_timeout
from .._device import CPU, Device
from .._errors import Closed
from .._scopes import placement
from . import stuck
from .calls import Call, Put, Read, TaskAlarm, ThreadAlarm
from .gpu import GpuLayout
from .layout import Indices, Layout, Shape, Values
from .state import State

_process = object()  # replaced in a forked child; comparing it is cheaper than asking for the pid


def _enter_child() -> None:
    global _process
    _process = object()


os.register_at_fork(after_in_child=_enter_child)


class StagingMap:
    """Entries of typed arrays under 64-bit keys, passed between the threads and tasks of one process.

    `capacity` bounds the complete entries and `memory_limit` the bytes of all components; 0 is no bound.
    With `copy=False` the map keeps the caller's arrays themselves. A call that fails changes nothing.
    A map on a GPU returns CuPy arrays, or arrays on the device that the caller's device scope names.
    """

    def __init__(
        self,
        dtypes: Iterable[DTypeLike],
        shapes: Iterable[Shape] | None = None,
        names: Iterable[str] | None = None,
        ordered: bool = False,
        capacity: int = 0,
        memory_limit: int = 0,
        copy: bool = True,
        *,
        device: Device | str | None = None,
        name: str | None = None,
    ) -> None:
        self.name, self.device = placement(name, device, "staging_map")
        described = f"staging map {self.name!r} on {self.device}", dtypes, shapes, names
        self._layout = layout = (
            Layout(*described) if self.device == CPU else GpuLayout(self.device, *described)
        )
        self._state = State(
            layout, ordered, layout.count(capacity, "capacity"), layout.count(memory_limit, "memory_limit")
        )
        self._copy = copy
        self._process = _process

    def put(self, key: int, values: Values, indices: Indices = None, timeout: float | None = None) -> None:
        """Add an entry, or the components of it that `indices` or a dict names. Waits for room."""
        put = self._new_put(key, values, indices, timeout)
        if not self._state.attempt(put):
            self._wait(put, timeout)

    def get(
        self, key: int | None = None, indices: Indices = None, timeout: float | None = None
    ) -> tuple[int, Any]:
        """Take components of a complete entry: without a key, the smallest if ordered, else the oldest."""
        read = self._new_read(key, indices, timeout, takes=True)
        if not self._state.attempt(read):
            self._wait(read, timeout)
        return read.found, self._layout.result(read.positions, read.arrays)

    def peek(self, key: int, indices: Indices = None, timeout: float | None = None) -> Any:
        """Copies of the components of a complete entry, which stays as it is."""
        read = self._new_read(self._layout.key(key), indices, timeout, takes=False)
        if not self._state.attempt(read):
            self._wait(read, timeout)
        return self._layout.result(read.positions, read.arrays)

    async def async_put(
        self, key: int, values: Values, indices: Indices = None, timeout: float | None = None
    ) -> None:
        """`put` for a task. If it is cancelled, nothing has been put."""
        await self._async_call(self._new_put(key, values, indices, timeout), timeout)

    async def async_get(
        self, key: int | None = None, indices: Indices = None, timeout: float | None = None
    ) -> tuple[int, Any]:
        """`get` for a task. If it is cancelled, nothing has been taken."""
        read = self._new_read(key, indices, timeout, takes=True)
        await self._async_call(read, timeout)
        return read.found, self._layout.result(read.positions, read.arrays)

    def size(self) -> int:
        """How many entries are complete, counting those that gets have taken only in part."""
        with self._own_state().lock:
            return len(self._state.complete)

    def incomplete_size(self) -> int:
        with self._own_state().lock:
            return len(self._state.incomplete)

    def nbytes(self) -> int:
        """The bytes that count against `memory_limit` now."""
        with self._own_state().lock:
            return self._state.nbytes

    def clear(self) -> None:
        """Drop every entry, complete or not. Waiting calls carry on."""
        with self._own_state().lock:
            self._state.clear()

    def close(self, error: BaseException | None = None) -> None:
        """Refuse puts. Gets drain what is complete, then raise the first `error` given, else `Closed`."""
        if error is not None and not isinstance(error, BaseException):
            raise TypeError(f"{self._layout.owner}: error must be an exception or None, not {error!r}")
        with self._own_state().lock:
            self._state.close(error)

    def __enter__(self) -> Self:
        self._own_state()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Close; an exception that ends the block reaches the consumers, unless it only says so."""
        self.close(None if isinstance(error, Closed) and self._state.closed else error)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """Keyless gets, until the map is closed and drained.

        An error given to `close` is raised, and so is `Closed` if entries are left that can never be completed.
        """
        try:
            while True:
                yield self.get()
        except Closed as end:
            self._require_clean_end(end)

    async def __aiter__(self) -> AsyncIterator[tuple[int, Any]]:
        try:
            while True:
                yield await self.async_get()
        except Closed as end:
            self._require_clean_end(end)

    def _require_clean_end(self, end: Closed) -> None:
        if end is self._state.error:
            raise end
        if keys := list(self._state.incomplete):
            raise Closed(
                f"{self._layout.owner} was closed with {len(keys)} entries incomplete, such as key {keys[0]}: "
                "close it only when every producer has finished"
            ) from None

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"{self._layout.owner} serves the threads of one process and cannot be pickled or copied;"
            " send arrays between processes in a SharedStorage"
        )

    def __repr__(self) -> str:
        return f"<{self._layout.owner}>"

    def _own_state(self) -> State:
        if self._process is not _process:
            raise RuntimeError(
                f"{self._layout.owner} belongs to the process that made it, which would never see what"
                " this one does; send arrays between processes in a SharedStorage"
            )
        return self._state

    def _new_put(self, key: int, values: Values, indices: Indices, timeout: float | None) -> Put:
        self._own_state()
        if timeout is not None:
            checked_timeout(timeout)
        return Put(self._layout.key(key), *self._layout.parts(values, indices, self._copy))

    def _new_read(self, key: int | None, indices: Indices, timeout: float | None, takes: bool) -> Read:
        self._own_state().last_reader = threading.get_ident()
        if timeout is not None:
            checked_timeout(timeout)
        return Read(None if key is None else self._layout.key(key), self._layout.wanted(indices), takes)

    def _wait(self, call: Call, timeout: float | None) -> None:
        deadline = Deadline(timeout)
        call.alarm = alarm = ThreadAlarm()
        try:
            if deadline.timeout is None:
                stuck.sleepers.add(alarm.ring)
                stuck.watch_for_exit()
            while not self._retry(call, deadline):
                if stuck.exiting and deadline.timeout is None:
                    self._sleep_unless_stuck(call, alarm)
                else:
                    alarm.sleep(deadline.remaining())
        except BaseException:
            self._abandon(call)
            raise
        finally:
            stuck.sleepers.discard(alarm.ring)

    def _sleep_unless_stuck(self, call: Call, alarm: ThreadAlarm) -> None:
        me = threading.get_ident()
        try:
            while True:
                with self._state.lock:
                    if alarm.sleep(0):
                        return
                    stuck.stuck.add(me)
                if isinstance(call, Put) and stuck.all_are_stuck(self._state.last_reader):
                    raise SystemExit(f"{self._layout.owner} is full, and the program has ended")
                if alarm.sleep(stuck.LOOK_SECONDS):
                    return
        finally:
            stuck.stuck.discard(me)

    async def _async_call(self, call: Call, timeout: float | None) -> None:
        if self._state.attempt(call):
            return
        deadline = Deadline(timeout)
        call.alarm = alarm = TaskAlarm()
        try:
            while not self._retry(call, deadline):
                await alarm.sleep(deadline.remaining())
        except BaseException:
            self._abandon(call)
            raise

    def _retry(self, call: Call, deadline: Deadline) -> bool:
        last_chance = deadline.expired()
        if self._state.retry(call, last_chance):
            return True
        if last_chance:
            wanted = "any entry" if call.key is None else f"key {call.key}"
            awaited = f"room for {wanted}" if isinstance(call, Put) else wanted
            raise TimeoutError(
                f"{self._layout.owner} waited {deadline.timeout:g} s for {awaited}; it holds {self.size()}"
                f" complete and {self.incomplete_size()} incomplete entries, {self.nbytes()} bytes"
            )
        return False

    def _abandon(self, call: Call) -> None:
        if self._process is _process:  # in a forked child, the lock's holder may not exist
            with self._state.lock:
                self._state.withdraw(call)
