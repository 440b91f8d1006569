"""Store, push and reduce, on boards that may be mapped or mirrored."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._deadline import Deadline, checked_timeout
from .._device import CPU
from . import operands, tuning
from .arithmetic import Sum, combine, weighted
from .board import LATEST, Board
from .edges import Edges
from .memory import Array
from .plan import Plan, SegmentInfo, whole_number
from .slices import average_together

_R = TypeVar("_R")
# The version that a push gives it, and its slot, offset, data and weight. It is unpushed while the board shows
# an older version, so Ctrl-C cannot leave the two at odds. A plain tuple, for speed.
_Store: TypeAlias = tuple[int, int, int, Array, float]
_Taken: TypeAlias = list[tuple[Board, int]]  # senders, each with the version of its message
Arrays: TypeAlias = ArrayLike | Sequence[ArrayLike]


class Segment:
    """An array that each rank of a group has a version of. `Group.add_segment` makes one.

    What is stored, and `out`, may be an array of any library that has DLPack. It may also be a list of arrays, which
    counts as if they were flattened and joined end to end. Threads may share a segment: their calls take turns,
    except while they wait. It is a context manager, which waits for the other ranks unless an exception ends the
    block.

    Every call that waits takes `timeout` in seconds, which by default is the group's. It raises `TimeoutError` with
    the ranks that it waited for, and has then consumed nothing. It raises `PeerLost` if a rank that it needs has
    gone.
    """

    def __init__(self, name: str, plan: Plan, edges: Edges, on_leaving: Callable[[], object]) -> None:
        self.name, self.device = name, plan.device
        self._plan, self._edges, self._on_leaving = plan, edges, on_leaving
        self._sliced = plan.slice_size and edges.one_host and plan.ranks >= tuning.SLICE_MIN_RANKS
        self._is_plain = (
            plan.acknowledged and plan.reduce == "avg_all" and plan.device == CPU and not self._sliced
        )
        self._place = sum(rank < plan.rank for rank in edges.receive_from)  # of its own store in a sum
        self._lock: threading.RLock = edges.lock  # guards all below
        self._stored: _Store | None = None
        self._reduced: _Store | None = None  # the last store that went into a result here
        self._doing: str | None = None  # the call in progress, unless it is waiting
        self._round = 0  # under `notify`, how many reduces have used messages
        self._consuming: tuple[_Taken, int] | None = (
            None  # a reduce's messages and the next round, until done
        )

    def __repr__(self) -> str:
        return f"<{self._edges.label}>"

    @property
    def info(self) -> SegmentInfo:
        """The segment as this rank sees it.

        It has the arguments `number`, `size`, `dtype`, `topology`, `reduce` and `sync`, and the lists of ranks
        `send_to` and `receive_from`. `buffer_bytes` is the size of a full message, and `segment_bytes` the most that
        this rank allocates. `valid` is false once it is closed.
        """
        plan, edges = self._plan, self._edges
        return SegmentInfo(
            *(plan.number, plan.size, plan.dtype, plan.topology, plan.reduce, plan.sync),
            send_to=list(plan.send_to),
            receive_from=list(edges.receive_from),
            buffer_bytes=plan.buffer_bytes,
            segment_bytes=edges.nbytes,
            valid=edges.is_open(),
        )

    def exchange(
        self, array: Arrays, out: Any = None, weight: float = 1.0, *, timeout: float | None = None
    ) -> tuple[int, int, Any]:
        """`store` `array` with its `weight`, `push` it, and `reduce` into `out`, as one call.

        `out` may be `array`. Bad arguments are refused before anything is sent. `timeout` applies to each of the two
        waits; if it runs out after the push, finish the round with `reduce`.

        Returns:
            What `reduce` does.
        """
        is_plain = self._is_plain and type(weight) is float and weight == 1.0 and self._is_whole(array)
        if is_plain and (out is array or out is None or self._is_whole(out)):
            return self._in_turn("store", timeout, self._average_whole, array, out)
        sources, count = self._sources(array)
        targets = self._targets(out)
        if (
            targets is not None
            and (room := sum(map(len, targets))) != count
            and self._plan.reduce == "avg_all"
        ):
            raise ValueError(f"out has {room} elements, but {self._edges.label} was given {count}")
        self._in_turn("store", timeout, self._store, sources, count, 0, weight)
        self.push()
        return self._in_turn("reduce", timeout, self._reduce, out, targets)

    def _average_whole(self, array: Array, out: Array | None, timeout: float | None) -> tuple[int, int, Any]:
        """A small round costs little but its Python calls, so the usual kind has this shorter way."""
        edges, size = self._edges, self._plan.size
        message = self._begin_store(0, size, 1.0, timeout)
        message[3][...] = array
        self._stored, own, version = message, edges.own, message[0]
        self._doing = "push"
        own.publish(0, version, 0, 0, size, 1.0, edges.receivers)
        self._doing = "reduce"
        self._await(self._silent, "push", timeout)
        taken, inputs = [], []
        for sender in edges.senders:
            if sender.counts[0] != size or sender.weights[0] != 1.0 or self._stored is not message:
                return self._reduce(out, None if out is None else [out], timeout)
            taken.append((sender, own.take(sender, own.used[sender.rank])[0]))
            inputs.append(sender.buffers.slots[0])
        inputs.insert(self._place, message[3])
        self._reduced, out = message, np.empty_like(array) if out is None else out
        combine(tuple.__new__(Sum, (inputs, None, len(inputs))), out)
        self._consume(taken)
        return len(taken), 0, out

    def store(
        self, array: Arrays, offset: int = 0, weight: float = 1.0, *, timeout: float | None = None
    ) -> None:
        """Make a copy of `array`, in C order and in the segment's dtype, the next message.

        Under "notify_ack" it first waits until the last message has been used. It replaces a store that was not
        pushed.

        Args:
            offset: Where in the segment the message starts. A message may be shorter than the segment.
            weight: How many times it counts in a sum or an average. With 0 the rank abstains, whatever the array
                holds. Only a sum takes a negative weight.

        Raises:
            ValueError: It does not fit, or it does not cover the range of the unpushed store that it would replace.
        """
        sources, count = self._sources(array)
        self._in_turn("store", timeout, self._store, sources, count, offset, weight)

    def _is_whole(self, array: Any) -> bool:
        """The usual case, which needs no further checks as a source or as `out`."""
        plan = self._plan
        return (
            type(array) is np.ndarray
            and array.dtype is plan.dtype
            and array.shape == (plan.size,)
            and array.flags.writeable
        )

    def _sources(self, array: Any) -> tuple[list[Any], int]:
        if self._is_whole(array):
            return [array], self._plan.size
        sources = operands.sources(array, self._plan, self._edges.label)
        return sources, sum(source.size for source in sources)

    def _targets(self, out: Any) -> list[Any] | None:
        if out is None:
            return None
        return [out] if self._is_whole(out) else operands.targets(out, self._plan, self._edges.label)

    def _in_turn(self, name: str, timeout: float | None, step: Callable[..., _R], *args: Any) -> _R:
        """Other threads wait for the lock. A signal handler or finalizer on this one has it already."""
        self._edges.require_open()  # before the lock, which in a fork may have no holder left
        with self._lock:
            if self._doing:
                self._refuse_nesting(timeout)
            try:
                self._doing = name
                result = step(*args, timeout)
            except AttributeError:
                self._edges.require_open()  # it was closed meanwhile, which drops its boards
                raise
            finally:
                self._doing = None
        return result

    def _refuse_nesting(self, timeout: float | None) -> NoReturn:
        if self._doing == "storing":
            raise RuntimeError(f"{self._edges.label} cannot store or reduce inside its own storing() block")
        kind = RuntimeError if timeout is None else TimeoutError
        raise kind(
            f"{self._edges.label} is in the middle of a {self._doing}, which this call has interrupted"
        )

    def _store(
        self, sources: list[Any], count: int, offset: int, weight: float, timeout: float | None
    ) -> None:
        message = self._begin_store(offset, count, weight, timeout)
        self._copy_in(sources, message[3])
        self._stored = message

    def _copy_in(self, sources: list[Any], buffer: Any) -> None:
        for source, place in places(sources, buffer):
            place[...] = source

    @contextlib.contextmanager
    def storing(
        self, offset: int = 0, count: int | None = None, *, weight: float = 1.0, timeout: float | None = None
    ) -> Iterator[Array]:
        """A `store` without its copy: fill the buffer in a `with` block. An exception there leaves no store.

        `offset` and `weight` are those of `store`, and `count` is the number of elements, by default all after the
        offset.

        Yields:
            The buffer. Fill all of it, since its contents are undefined.
        """
        offset = whole_number(offset, "offset")
        count = max(0, self._plan.size - offset) if count is None else whole_number(count, "count")
        self._edges.require_open()
        with self._lock:
            if self._doing:
                self._refuse_nesting(timeout)
            self._edges.require_open()
            try:
                self._doing = "storing"
                message = self._begin_store(offset, count, weight, timeout)
                buffer = message[3].view()
                try:
                    yield buffer
                finally:
                    self._seal(buffer)
                self._stored = message
            finally:
                self._doing = None

    def _seal(self, buffer: Array) -> None:
        buffer.flags.writeable = False

    def _begin_store(self, offset: int, count: int, weight: float, timeout: float | None) -> _Store:
        plan, edges = self._plan, self._edges
        if type(offset) is not int or offset < 0:
            offset = whole_number(offset, "offset")
        if type(weight) is not float or weight != 1.0:
            weight = operands.checked_weight(weight, plan)
        if offset + count > plan.size:
            raise ValueError(
                f"{edges.label} has {plan.size} elements: no room for {count} at offset {offset}"
            )
        self._await(self._unacknowledged, "reduce the last message", timeout)
        version, last = edges.own.words[LATEST] + 1, self._stored
        if last is not None and last[0] == version and last is not self._reduced:
            start, stop = last[2], last[2] + len(last[3])
            if start < offset or stop > offset + count:
                raise ValueError(
                    f"{edges.label} holds one message at a time, and a store to [{offset}:{offset + count}] would "
                    f"drop the one to [{start}:{stop}]: push that first, or store both as a list"
                )
        slot = edges.own.free_slot(edges.receivers)
        buffer = edges.own.buffers.writable(slot)
        self._stored = self._reduced = None
        return version, slot, offset, buffer if count == plan.size else buffer[:count], weight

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
        if self._consuming:
            self._finish_consuming()
        if timeout is not None:
            checked_timeout(timeout)
        doing = self._doing
        while missing():
            self._doing = None  # nothing is half done, so others may have their turn
            self._edges.wait(missing, to_do, timeout)
            self._doing = doing

    def push(self) -> int:
        """Send the last store. It never waits.

        Returns:
            The message's bytes times the number of living receivers, or 0 if there is no new store.
        """
        if self._doing and self._lock._is_owned():  # type: ignore[attr-defined]
            # In a signal handler. An interrupted store has nothing to send yet, and an interrupted push sends it.
            return self._push(None) if self._doing == "reduce" else 0
        return self._in_turn("push", None, self._push)

    def _push(self, _timeout: None) -> int:
        edges = self._edges
        if self._stored is None or self._stored[0] == edges.own.words[LATEST]:
            return 0
        version, slot, offset, data, weight = self._stored
        edges.own.publish(slot, version, self._round, offset, len(data), weight, edges.receivers)
        return data.nbytes * edges.count_live_receivers()

    def reduce(self, out: Any = None, *, timeout: float | None = None) -> tuple[int, int, Any]:
        """Combine the messages that have not been used yet. Unless `sync` is "none", it waits for one from every
        sender.

        Args:
            out: Where the result goes. It must have the messages' length, and each array must be flat or in C order.
                A 16-bit result is rounded to the segment's dtype, unless `out` is float32.

        Returns:
            The number of messages used, their offset, and `out` or a new array. The last is `None`, and `out` is
                untouched, if there was nothing to combine or if all ranks abstained from an average.

        Raises:
            ValueError: `out` does not fit. Or the messages cover different ranges, counting this rank's own store
                under "avg_all"; they are then dropped, so that the next round can go ahead.
        """
        return self._in_turn("reduce", timeout, self._reduce, out, self._targets(out))

    def _reduce(self, out: Any, targets: list[Any] | None, timeout: float | None) -> tuple[int, int, Any]:
        edges, plan = self._edges, self._plan
        self._await(self._silent, "push", timeout)
        taken, parts = self._take()
        if not parts:
            return 0, 0, None
        offset, count = parts[0][1], len(parts[0][2])
        inputs, weights = [], []
        for _, at, data, weight in parts:
            if at != offset or len(data) != count:
                self._consume(taken)  # or the senders could never replace them
                ranges = ", ".join(f"rank {rank} [{at}:{at + len(data)}]" for rank, at, data, _ in parts)
                raise ValueError(f"{edges.label} dropped messages that cover different ranges: {ranges}")
            inputs.append(data)
            weights.append(weight)
        if targets is None:
            targets = [out := self._empty(count)]
        elif (room := sum(map(len, targets))) != count:
            raise ValueError(f"out has {room} elements, but the messages of {edges.label} have {count}")
        terms = weighted(inputs, weights, plan.averages)
        if not terms.divisor:
            out = None
        elif self._sliced and self._can_share(taken[0][1], targets):
            average_together(edges.own, edges.senders, taken[0][1], terms, targets[0])
        else:
            self._combine(terms, targets)
        self._consume(taken)
        return len(taken), offset, out

    def _take(self) -> tuple[_Taken, list[tuple[int, int, Any, float]]]:
        """Hold the messages not yet used. Also gives the rank, offset, data and weight of all that is to be added."""
        own, plan = self._edges.own, self._plan
        taken, parts = [], []
        for sender in self._edges.senders:
            if sender.words[LATEST] > (used := own.used[sender.rank]):
                version, slot = own.take(sender, used)
                taken.append((sender, version))
                data, count = sender.buffers.slots[slot], sender.counts[slot]
                data = data if count == plan.size else data[:count]
                parts.append((sender.rank, sender.offsets[slot], data, sender.weights[slot]))
        if plan.reduce == "avg_all" and (stored := self._stored) is not None:
            self._reduced = stored
            parts.append((plan.rank, stored[2], stored[3], stored[4]))
            parts.sort()  # all ranks add in the same order, and so agree to the last bit
        return taken, parts

    def _empty(self, count: int) -> Any:
        return np.empty(count, self._plan.dtype)

    def _combine(self, terms: Sum, targets: list[Any]) -> None:
        for part, target in shares(terms, targets):
            combine(part, target)

    def _can_share(self, version: int, targets: list[Any]) -> bool:
        """Whether all ranks want the same large average: this rank's store is the message that the others got."""
        first, stored = targets[0], self._stored
        suits = (
            len(targets) == 1 and first.nbytes >= tuning.SLICE_MIN_BYTES and first.dtype == self._plan.dtype
        )
        return suits and stored is not None and version == stored[0] == self._edges.own.words[LATEST]

    def _consume(self, taken: _Taken) -> None:
        """All or none, whatever Ctrl-C does: else the next reduce would mix two rounds."""
        try:
            self._consuming = taken, self._round + (bool(taken) and self._plan.sync == "notify")
            self._finish_consuming()
        except BaseException:
            self._finish_consuming()
            raise

    def _finish_consuming(self) -> None:
        if self._consuming:
            taken, self._round = self._consuming
            for sender, version in taken:
                self._edges.own.release(sender, version)
            self._consuming = None

    def close(self, *, timeout: float | None = None) -> None:
        """Wait until every rank that is still alive has called this too, and free the buffers.

        Raises:
            RuntimeError: Another rank is still waiting for this one to push or reduce. That rank gets `PeerLost`.
        """
        stranded = self._edges.wait_for_all_to_close(timeout)
        self._leave()
        if stranded:
            raise RuntimeError(
                f"{self._edges.label} was closed while rank {stranded[0]} was waiting for it: "
                "the ranks made different numbers of rounds"
            )

    def _leave(self) -> None:
        if self._edges.is_open():
            with self._lock:
                self._edges.leave()
                self._stored = self._reduced = self._consuming = None
                self._on_leaving()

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


def places(sources: list[Any], buffer: Any) -> list[tuple[Any, Any]]:
    """Each array with its place in a message, in its own shape."""
    if len(sources) == 1 and sources[0].ndim == 1:
        return [(sources[0], buffer)]
    pairs, stop = [], 0
    for source in sources:
        start, stop = stop, stop + source.size
        if source.size:
            pairs.append((source, buffer[start:stop].reshape(source.shape)))
    return pairs


def shares(terms: Sum, targets: list[Any]) -> list[tuple[Sum, Any]]:
    """Each flat array with its part of a sum."""
    if len(targets) == 1:
        return [(terms, targets[0])]
    parts, stop = [], 0
    for target in targets:
        start, stop = stop, stop + len(target)
        parts.append((terms.part(start, stop), target))
    return parts
