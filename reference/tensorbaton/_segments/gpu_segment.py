"""A segment on a GPU: the same protocol, with other arithmetic, and memory that ends with its rank's process.

Work goes on the caller's current stream, and has finished before a message can be published or acknowledged.
"""

import atexit
import sys
import time
from collections.abc import Callable
from typing import Any

from .. import _cuda
from .._cuda.sharing import finish_all_streams, release_unwanted
from .._deadline import Deadline
from .._process_tags import own_tag
from .arithmetic import Sum
from .board import LATEST, LEFT, Board
from .edges import Edges
from .gpu_arithmetic import queue_sum
from .gpu_memory import GpuBuffers
from .peers import nap, timed_out
from .plan import Plan
from .segment import Segment, places, shares

_POLL_SECONDS = 0.001


class _SenderEnded(Exception):
    """Its memory went while it was being read."""


class GpuSegment(Segment):
    def __init__(self, name: str, plan: Plan, edges: Edges, on_leaving: Callable[[], object]) -> None:
        super().__init__(name, plan, edges, on_leaving)
        self._gpu = _cuda.gpu(plan.device, edges.label)
        self._readers = _Readers(edges)

    def _is_whole(self, array: Any) -> bool:
        plan = self._plan
        return self._gpu.holds(array) and array.dtype is plan.dtype and array.shape == (plan.size,)

    def _copy_in(self, sources: list[Any], buffer: Any) -> None:
        with self._gpu.current():
            for source, place in places(sources, buffer):
                self._gpu.write(place, source)
            self._gpu.current_stream().synchronize()

    def _seal(self, buffer: Any) -> None:
        finish_all_streams(self._gpu)  # the block may have used any of them

    def _empty(self, count: int) -> Any:
        return self._gpu.empty(count, self._plan.dtype)

    def _combine(self, terms: Sum, targets: list[Any]) -> None:
        gpu, plan, downloads = self._gpu, self._plan, []
        with gpu.current():
            stream = gpu.current_stream()
            for part, target in shares(terms, targets):
                if not gpu.holds(result := target):
                    downloads.append((target, result := gpu.empty(len(target), target.dtype)))
                queue_sum(gpu, stream.ptr, part, result, plan.dtype, plan.sum_dtype)
            stream.synchronize()
            self._edges.peers.listen()
            if self._drop_lost_messages():
                raise _SenderEnded
            for target, result in downloads:
                target[...] = result.get()

    def _drop_lost_messages(self) -> bool:
        """Count as used what a rank pushed before its process ended. Whether there was any."""
        own = self._edges.own
        unread = [sender for sender in self._edges.senders if sender.words[LATEST] > own.used[sender.rank]]
        lost = [sender for sender in unread if self._has_ended(sender)]
        for sender in lost:
            own.release(sender, sender.words[LATEST])
        return bool(lost)

    def _has_ended(self, sender: Board) -> bool:
        """The group's sockets tell of a death. Only a rank that has left the group needs a look at /proc."""
        peers, deed = self._edges.peers, sender.buffers.deed
        return deed is not None and (
            sender.rank in peers.died or (sender.rank in peers.left and deed.is_void())
        )

    def _silent(self) -> list[Board]:
        self._drop_lost_messages()
        return super()._silent()

    def _reduce(self, out: Any, targets: list[Any] | None, timeout: float | None) -> tuple[int, int, Any]:
        while True:
            try:
                self._edges.peers.listen()
                return super()._reduce(out, targets, timeout)
            except _SenderEnded:
                continue

    def close(self, *, timeout: float | None = None) -> None:
        was_open = self._edges.is_open()
        super().close(timeout=timeout)
        if was_open:  # all are leaving, so the memory can be freed before this returns
            self._readers.wait(Deadline(self._edges.timeout if timeout is None else timeout), to_leave=True)

    def _leave(self) -> None:
        if self._edges.is_open():
            with self._lock:
                for sender in self._edges.senders:
                    if isinstance(sender.buffers, GpuBuffers) and sender.buffers.deed:
                        sender.buffers.close()  # before the sender learns that it may free them
                super()._leave()
            atexit.unregister(self._readers.wait_at_exit)
            release_unwanted()

    def _deliver(self, deadline: Deadline) -> None:
        self._readers.wait(deadline, to_leave=False)


class _Readers:
    """The ranks on this host that may have this rank's memory open. It is kept for them, and outlives the segment."""

    def __init__(self, edges: Edges) -> None:
        self._label, self._timeout = edges.label, edges.timeout
        self._rank, self._words = edges.own.rank, edges.own.words
        self._readers = [
            (board.rank, board.words, board.used, deed)
            for board in edges.receivers
            if (deed := board.buffers.deed)
        ]
        assert isinstance(edges.own.buffers, GpuBuffers)
        edges.own.buffers.block.keep_while(lambda: bool(self._busy(to_leave=True)))
        self._owner = edges.own.buffers.block.deed.owner
        atexit.register(self.wait_at_exit)

    def _busy(self, to_leave: bool) -> list[int]:
        return [
            rank
            for rank, words, used, deed in self._readers
            if not words[LEFT] and (to_leave or used[self._rank] < self._words[LATEST]) and not deed.is_void()
        ]

    def wait(self, deadline: Deadline, to_leave: bool) -> None:
        """Until each has left, or without `to_leave` has used the last message."""
        while ranks := self._busy(to_leave):
            if deadline.expired():
                raise timed_out(self._label, deadline, ranks, "finish with this rank's memory")
            time.sleep(nap(deadline, _POLL_SECONDS))
        release_unwanted()

    def wait_at_exit(self) -> None:
        """For a program that ends well without closing its group."""
        if self._owner == own_tag() and not hasattr(sys, "last_value"):
            self._words[LEFT] = 1
            # A rank in this process will read no more.
            self._readers = [reader for reader in self._readers if reader[-1].owner != self._owner]
            self.wait(Deadline(self._timeout), to_leave=False)
