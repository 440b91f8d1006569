"""Store, push and reduce, on boards that may be mapped or mirrored."""

import contextlib
import math
import numbers
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _cuda
from .._deadline import Deadline
from .._device import CPU
from . import tuning
from .arithmetic import combine, copy
from .board import LATEST, Board
from .edges import Edges
from .memory import Array
from .plan import Plan, SegmentInfo, whole_number
from .slices import average_together

if TYPE_CHECKING:
    from .group import Group

# The version that a push gives it, and its slot, offset and data. It is unpushed while the board shows an
# older version, so Ctrl-C cannot leave the two at odds. A plain tuple, for speed.
_Store: TypeAlias = tuple[int, int, int, Array]


class Segment:
    """Made by `Group.add_segment`. A `timeout` of `None` is the group's."""

    def __init__(self, group: "Group", name: str, plan: Plan, edges: Edges) -> None:
        self.name, self.device = name, plan.device
        self._group, self._plan, self._edges = group, plan, edges
        self._copy: Callable[[Any, Any, float], None] = copy
        self._combine: Callable[[list[Any], int, Any], None] = combine
        self._empty: Callable[[int, np.dtype[Any]], Any] = np.empty
        self._lock: threading.RLock = edges.lock  # guards all below
        self._stored: _Store | None = None
        self._filling = False
        self._round = 0  # under `notify`, how many reduces have used messages
        self._sliced = plan.slice_size and edges.one_host and plan.ranks >= tuning.SLICE_MIN_RANKS

    def __repr__(self) -> str:
        return f"<{self._edges.label}>"

    @property
    def info(self) -> SegmentInfo:
        plan, edges = self._plan, self._edges
        return SegmentInfo(
            *(plan.number, plan.size, plan.dtype, plan.topology, plan.reduce, plan.sync),
            send_to=list(plan.send_to),
            receive_from=list(edges.receive_from),
            buffer_bytes=plan.buffer_bytes,
            segment_bytes=edges.nbytes,
            valid=edges.is_open(),
        )

    def store(
        self, array: ArrayLike, offset: int = 0, weight: float = 1.0, *, timeout: float | None = None
    ) -> None:
        """Make `array * weight` the next message. Under `notify_ack`, waits until the last one is used."""
        source = array if type(array) is np.ndarray else self._as_array(array)
        if source.dtype.kind not in "fiub":
            raise TypeError(f"{self._edges.label} stores real numbers, not {source.dtype}")
        if type(weight) is not float:
            if not isinstance(weight, numbers.Real):
                raise TypeError(f"weight must be a number, not {weight!r}")
            weight = float(weight)
        if not math.isfinite(weight):
            raise ValueError(f"weight must be finite, not {weight}")
        self._edges.require_open()
        with self._lock:
            message = self._begin_store(offset, source.size, timeout)
            self._copy(source, message[3] if source.ndim == 1 else message[3].reshape(source.shape), weight)
            self._stored = message

    def _as_array(self, value: Any) -> Array:
        return np.asarray(_cuda.to_host(value, self._edges.label))

    @contextlib.contextmanager
    def storing(
        self, offset: int = 0, count: int | None = None, *, timeout: float | None = None
    ) -> Iterator[Array]:
        """Store without a copy: fill the whole buffer inside the block. An exception leaves no store."""
        offset = whole_number(offset, "offset")
        count = max(0, self._plan.size - offset) if count is None else whole_number(count, "count")
        self._edges.require_open()
        with self._lock:
            message = self._begin_store(offset, count, timeout)
            buffer = message[3].view()
            self._filling = True
            try:
                yield buffer
            finally:
                self._filling = False
                self._seal(buffer)
            self._stored = message

    def _seal(self, buffer: Array) -> None:
        buffer.flags.writeable = False

    def _begin_store(self, offset: int, count: int, timeout: float | None) -> _Store:
        plan, edges = self._plan, self._edges
        if type(offset) is not int or offset < 0:
            offset = whole_number(offset, "offset")
        if offset + count > plan.size:
            raise ValueError(
                f"{edges.label} has {plan.size} elements: no room for {count} at offset {offset}"
            )
        self._await(self._unacknowledged, "reduce the last message", timeout)
        slot = edges.own.free_slot(edges.receivers)
        buffer = edges.own.buffers.writable(slot)
        self._stored = None
        return edges.own.words[LATEST] + 1, slot, offset, buffer if count == plan.size else buffer[:count]

    def _unacknowledged(self) -> list[Board]:
        own, boards = self._edges.own, []
        version = own.words[LATEST] if self._plan.acknowledged else 0
        for board in self._edges.receivers:  # a comprehension would double the cost of this and the next
            if board.used[own.rank] < version:
                boards.append(board)
        return boards

    def _silent(self) -> list[Board]:
        used, boards = self._edges.own.used, []
        for board in self._edges.senders if self._plan.sync != "none" else ():
            if board.words[LATEST] <= used[board.rank]:
                boards.append(board)
        return boards

    def _await(self, missing: Callable[[], list[Board]], to_do: str, timeout: float | None) -> None:
        self._edges.require_open()
        if self._filling:
            raise RuntimeError(f"{self._edges.label} cannot store or reduce inside its own storing() block")
        if timeout is not None or missing():
            self._edges.wait(missing, to_do, timeout)

    def push(self) -> int:
        """Send the last store, without waiting. Returns payload bytes x receivers; 0 without a new store."""
        edges = self._edges
        edges.require_open()
        with self._lock:
            if self._stored is None or self._stored[0] == edges.own.words[LATEST]:
                return 0
            version, slot, offset, data = self._stored
            edges.own.publish(slot, version, self._round, offset, len(data), edges.receivers)
            return data.nbytes * edges.count_live_receivers()

    def reduce(
        self, out: Array | None = None, *, timeout: float | None = None
    ) -> tuple[int, int, Array | None]:
        """Combine the messages not yet used. Returns how many there were, their offset, and the result."""
        edges, plan = self._edges, self._plan
        flat = None if out is None else self._flat(out)
        edges.require_open()
        with self._lock:
            self._await(self._silent, "push", timeout)
            own = edges.own
            taken, parts = [], []
            for sender in edges.senders:
                if sender.words[LATEST] > (used := own.used[sender.rank]):
                    version, slot = own.take(sender, used)
                    taken.append((sender, version))
                    data, count = sender.buffers.slots[slot], sender.counts[slot]
                    parts.append(
                        (sender.rank, sender.offsets[slot], data if count == plan.size else data[:count])
                    )
            if plan.reduce == "avg_all" and self._stored is not None:
                parts.append((plan.rank, self._stored[2], self._stored[3]))
                parts.sort()  # all ranks add in the same order, and so agree to the last bit
            if not parts:
                return 0, 0, None
            offset, count = parts[0][1], len(parts[0][2])
            inputs = [data for _, at, data in parts if at == offset and len(data) == count]
            if len(inputs) < len(parts):
                self._consume(taken)  # or the senders could never replace them
                ranges = ", ".join(f"rank {rank} [{at}:{at + len(data)}]" for rank, at, data in parts)
                raise ValueError(f"{edges.label} dropped messages that cover different ranges: {ranges}")
            if flat is None:
                out = flat = self._empty(count, plan.dtype)
            elif len(flat) != count:
                raise ValueError(
                    f"out has {len(flat)} elements, but the messages of {edges.label} have {count}"
                )
            if self._sliced and flat.nbytes >= tuning.SLICE_MIN_BYTES and self._all_hold(taken[0][1]):
                average_together(own, edges.senders, taken[0][1], inputs, flat)
            else:
                self._combine(inputs, 1 if plan.reduce == "sum_received" else len(inputs), flat)
            self._consume(taken)
            return len(taken), offset, out

    def _all_hold(self, version: int) -> bool:
        """Whether this rank's own store is the very message that the others got for this round."""
        return self._stored is not None and version == self._stored[0] == self._edges.own.words[LATEST]

    def _consume(self, taken: list[tuple[Board, int]]) -> None:
        for sender, version in taken:
            self._edges.own.release(sender, version)
        if taken and self._plan.sync == "notify":
            self._round += 1

    def _flat(self, out: Array) -> Array:
        plan = self._plan
        if (
            type(out) is np.ndarray
            and out.dtype is plan.dtype
            and out.shape == (plan.size,)
            and out.flags.writeable
        ):
            return out
        on_host = isinstance(out, np.ndarray)
        if not on_host and _cuda.on_gpu(out) and plan.device == CPU:
            raise TypeError(f"out is on a GPU, so {self._edges.label} cannot write to it")
        if not (on_host or _cuda.on_gpu(out)) or out.dtype != plan.dtype:
            raise TypeError(f"out must be an array of {plan.dtype}, not {getattr(out, 'dtype', type(out))}")
        if out.size > plan.size:
            raise ValueError(f"out has {out.size} elements, but {self._edges.label} has only {plan.size}")
        if (on_host and not out.flags.writeable) or not (out.ndim == 1 or out.flags.c_contiguous):
            raise ValueError("out must be writable, and either flat or C-contiguous")
        return out if out.ndim == 1 else (np.asarray(out) if on_host else out).reshape(-1)

    def close(self, *, timeout: float | None = None) -> None:
        """Wait until every rank still alive has called this too, and free the buffers."""
        self._edges.wait_for_all_to_close(timeout)
        self._leave()

    def _leave(self) -> None:
        if self._edges.is_open():
            with self._lock:
                self._edges.leave()
                self._stored = None
                self._group._segments.pop(self._plan.number, None)

    def _deliver(self, deadline: Deadline) -> None:
        """After leaving, wait until this process may end. On the host its readers hold the memory too."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            self._leave()
