"""The public face of the staging map: argument checks, then the state under its lock, then waiting."""

import contextlib
import operator
import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import DTypeLike

from .._deadline import Deadline, checked_timeout
from .._device import CPU, Device
from .._errors import Closed
from .._scopes import placement
from .calls import Call, Put, Read, TaskAlarm, ThreadAlarm
from .gpu import GpuLayout
from .layout import Indices, Layout, Shape, Shapes, Values
from .local import LocalState
from .state import State

if TYPE_CHECKING:
    from .shared import Holder

_process = object()  # replaced in a forked child; comparing it is cheaper than asking for the pid


def _enter_child() -> None:
    global _process
    _process = object()


os.register_at_fork(after_in_child=_enter_child)


class StagingMap:
    """A bounded map from 64-bit keys to entries, for passing arrays between threads, tasks and processes.

    An entry is a fixed number of typed arrays, its components. A call that fails changes nothing. Iterating over the
    map gets entries until it is closed and drained, and a `with` block closes it.

    Args:
        dtypes: The dtype of each component. It must have a fixed size.
        shapes: The shape of each component. `None` allows any length, or in place of a shape any shape.
        names: A name for each component. Values then go in and come out as dicts.
        ordered: Whether a get without a key takes the smallest key, and not the oldest entry.
        capacity: The most complete entries that the map holds. 0 is no bound.
        memory_limit: The most bytes that it holds, complete or not. 0 is no bound.
        copy: If false, the map keeps the caller's arrays themselves.
        device: Where the arrays lie; by default, where the device scope says. A map on a GPU returns CuPy arrays,
            or arrays on the device that the caller's device scope names.
        name: A name for error messages; by default, one from the name scope.
        shared: Whether it serves several processes. It is then sent to them through `multiprocessing`, or inherited.

    Raises:
        TypeError: An argument is of the wrong kind.
        ValueError: The arguments do not fit each other.
        OSError: The map is shared, and `/dev/shm` is full.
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
        shared: bool = False,
    ) -> None:
        self.name, self.device = placement(name, device, "staging_map")
        self.shared = shared
        owner = f"staging map {self.name!r} on {self.device}"
        if shared and self.device != CPU:
            raise ValueError(f"{owner}: a shared map lies in the host's memory, so give device='cpu'")
        if shared and not copy:
            raise ValueError(
                f"{owner}: a shared map cannot keep the caller's arrays; `putting` saves the copy"
            )
        described = owner, dtypes, shapes, names
        self._layout = layout = (
            Layout(*described) if self.device == CPU else GpuLayout(self.device, *described)
        )
        bounds = layout.count(capacity, "capacity"), layout.count(memory_limit, "memory_limit")
        self._state: LocalState | Holder
        if shared:
            from . import shared as between_processes  # it loads multiprocessing, which is slow

            self._state = between_processes.Holder.of_new(State(layout, ordered, *bounds))
        else:
            self._state = LocalState(layout, ordered, *bounds)
        self._copy = copy and not shared  # a holder copies for itself
        self._process = None if shared else _process

    def put(self, key: int, values: Values, indices: Indices = None, timeout: float | None = None) -> None:
        """Add an entry, or some of its components. Waits for room.

        Args:
            key: An integer that fits in 64 bits with a sign.
            values: A list with an array for each component, or a dict by name. A dict may name only some.
            indices: The positions or names of the components that a list holds, if not all.
            timeout: The longest wait, in seconds. `None` is no limit.

        Raises:
            ValueError: A value has the wrong dtype or shape, the map holds it already, or it can never fit.
            TimeoutError: No room came in time.
            Closed: The map is closed.
            PeerLost: The call had to wait, and a process that held the map has been killed.
            OSError: The map is shared, and `/dev/shm` is full.
        """
        put = self._new_put(key, values, indices, timeout)
        if not self._state.attempt(put):
            self._wait(put, timeout)

    @contextlib.contextmanager
    def putting(
        self, key: int, shapes: Shapes = None, indices: Indices = None, timeout: float | None = None
    ) -> Iterator[Any]:
        """A `put` without its copy: fill the arrays in a `with` block, and its end puts them.

        An exception in the block leaves no entry. The other arguments and the errors are those of `put`.

        Args:
            shapes: A list with the shape of each component, or a dict by name. By default, the map's own shapes.

        Yields:
            Arrays with any contents, as from `numpy.empty`: a list, or a dict if the components have names.
        """
        layout, state = self._layout, self._own_state()
        key, blanks = layout.key(key), layout.blanks(shapes, indices)
        checked_timeout(timeout)
        blank = layout.blank if isinstance(state, LocalState) else state.blank
        arrays = [blank(shape, layout.dtypes[position]) for position, shape in blanks.items()]
        handed = layout.result(blanks, list(arrays))
        try:
            yield handed
            after = list(handed.values() if layout.names else handed)
            if len(after) != len(arrays) or not all(map(operator.is_, after, arrays)):
                raise ValueError(
                    f"{layout.owner}: an array of key {key} was replaced; fill it with `array[...] =`"
                )
        finally:
            for array in arrays if self.shared else ():
                array.flags.writeable = False  # a late write would reach whoever gets it
        put = Put(key, *layout.parts(arrays, list(blanks), copy=False), in_place=True)
        if not state.attempt(put):
            self._wait(put, timeout)

    def get(
        self, key: int | None = None, indices: Indices = None, timeout: float | None = None
    ) -> tuple[int, Any]:
        """Take a complete entry, or some of its components. Waits for one.

        Args:
            key: Without one, the smallest key is taken if the map is ordered, and otherwise the oldest entry.
            indices: The positions or names of the components to take, if not all.
            timeout: The longest wait, in seconds. `None` is no limit.

        Returns:
            The key and the arrays, as a list or as a dict by name. They are the caller's for as long as it holds them.

        Raises:
            ValueError: A component has been taken already.
            TimeoutError: No such entry came in time.
            Closed: The map is closed, and has no such entry. An error given to `close` is raised in its place.
            PeerLost: The call had to wait, and a process that held the map has been killed.
        """
        read = self._new_read(key, indices, timeout, True)
        if not self._state.attempt(read):
            self._wait(read, timeout)
        return read.found, self._layout.landed(read.positions, read.arrays)

    def peek(self, key: int, indices: Indices = None, timeout: float | None = None) -> Any:
        """Like `get`, but it leaves the entry as it is, and returns only copies of the arrays."""
        read = self._new_read(self._layout.key(key), indices, timeout, False)
        if not self._state.attempt(read):
            self._wait(read, timeout)
        return self._layout.landed(read.positions, read.arrays)

    async def async_put(
        self, key: int, values: Values, indices: Indices = None, timeout: float | None = None
    ) -> None:
        """`put` for an asyncio task. If it is cancelled, nothing has been put."""
        put = self._new_put(key, values, indices, timeout)
        if not self._state.attempt(put):
            await self._async_wait(put, timeout)

    async def async_get(
        self, key: int | None = None, indices: Indices = None, timeout: float | None = None
    ) -> tuple[int, Any]:
        """`get` for an asyncio task. If it is cancelled, nothing has been taken."""
        read = self._new_read(key, indices, timeout, True)
        if not self._state.attempt(read):
            await self._async_wait(read, timeout)
        return read.found, self._layout.landed(read.positions, read.arrays)

    def size(self) -> int:
        """The number of complete entries, with those that gets have taken only in part."""
        return self._own_state().look(lambda state: len(state.complete))

    def incomplete_size(self) -> int:
        """The number of entries that still lack a component."""
        return self._own_state().look(lambda state: len(state.incomplete))

    def nbytes(self) -> int:
        """The bytes that count against `memory_limit` now."""
        return self._own_state().look(lambda state: state.nbytes)

    def clear(self) -> None:
        """Drop every entry, complete or not. Waiting calls carry on."""
        self._own_state().clear()

    def close(self, error: BaseException | None = None) -> None:
        """Refuse puts from now on. Gets drain what is complete, and then raise `Closed`.

        Args:
            error: What those gets raise in place of `Closed`. The first one given is kept.
        """
        if error is not None and not isinstance(error, BaseException):
            raise TypeError(f"{self._layout.owner}: error must be an exception or None, not {error!r}")
        self._own_state().close(error)

    def __enter__(self) -> Self:
        self._own_state()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Close; an exception that ends the block reaches the consumers, unless it only says so."""
        says_so = isinstance(error, Closed) and self._own_state().look(lambda state: state.closed)
        self.close(None if says_so else error)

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
        if self._state.look(lambda state: state.error is not None):
            raise end
        if keys := self._state.look(lambda state: list(state.incomplete)):
            raise Closed(
                f"{self._layout.owner} was closed with {len(keys)} entries incomplete, such as key {keys[0]}: "
                "close it only when every producer has finished"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        if not self.shared:
            raise TypeError(
                f"{self._layout.owner} serves the threads of one process and cannot be pickled or copied;"
                " make it with shared=True to send it to another process"
            )
        return vars(self)

    def __repr__(self) -> str:
        return f"<{'shared ' * self.shared}{self._layout.owner}>"

    def _own_state(self) -> "LocalState | Holder":
        if self._process is not _process and not self.shared:
            raise RuntimeError(
                f"{self._layout.owner} belongs to the process that made it, which would never see what"
                " this one does; make it with shared=True"
            )
        return self._state

    # The next two run for every entry, so they make no call that the usual arguments can do without.

    def _new_put(self, key: int, values: Values, indices: Indices, timeout: float | None) -> Put:
        if self._process is not _process:
            self._own_state()
        if timeout is not None:
            checked_timeout(timeout)
        if type(key) is not int or key.bit_length() > 63:
            key = self._layout.key(key)
        parts, nbytes, whole = self._layout.parts(values, indices, self._copy)
        return Put(key, parts, nbytes, whole)

    def _new_read(self, key: int | None, indices: Indices, timeout: float | None, takes: bool) -> Read:
        if self._process is not _process:
            self._own_state()
        self._state.last_reader = threading.get_ident()
        if timeout is not None:
            checked_timeout(timeout)
        return Read(None if key is None else self._layout.key(key), self._layout.wanted(indices), takes)

    def _wait(self, call: Call, timeout: float | None) -> None:
        deadline = Deadline(timeout)
        call.alarm = alarm = ThreadAlarm()
        try:
            while not self._retry(call, deadline):
                self._state.sleep(call, alarm, deadline)
        except BaseException:
            self._abandon(call)
            raise

    async def _async_wait(self, call: Call, timeout: float | None) -> None:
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
        if self._process is _process or self.shared:  # in a forked child, the lock's holder may not exist
            self._state.abandon(call)
