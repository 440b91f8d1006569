"""A segment on a GPU: the same protocol, with other arithmetic, and memory that ends with its rank's process.

Work goes on the caller's current stream, and has finished before a message can be published or acknowledged.
"""

import atexit
import struct
import sys
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _cuda
from .._cuda.launches import Kernel
from .._cuda.sharing import finish_all_streams, release_unwanted
from .._deadline import Deadline
from .._process_tags import own_tag
from .board import LATEST, LEFT, Board
from .edges import Edges
from .gpu_memory import GpuBuffers
from .peers import nap, timed_out
from .plan import Plan
from .segment import Segment

if TYPE_CHECKING:
    from .group import Group

_MOST_INPUTS = 16  # of one launch
_POLL_SECONDS = 0.001


def combine_source(dtype: np.dtype[Any]) -> str:
    number = "float" if dtype == np.float32 else "double"
    return f"""
struct Job {{ long long count, step, size; double divisor; {number}* out; const {number}* inputs[{_MOST_INPUTS}]; }};

extern "C" __global__ void combine(const Job job) {{
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= job.size) return;
    {number} sum = job.inputs[0][i];
    #pragma unroll
    for (int k = 1; k < {_MOST_INPUTS}; k++)
        if (k < job.count) sum += job.inputs[k][i];
    job.out[i * job.step] = sum / ({number})job.divisor;
}}
"""


class _SenderEnded(Exception):
    """Its memory went while it was being read."""


class GpuSegment(Segment):
    def __init__(self, group: "Group", name: str, plan: Plan, edges: Edges) -> None:
        super().__init__(group, name, plan, edges)
        self._gpu = _cuda.gpu(plan.device, edges.label)
        self._source = combine_source(plan.dtype)
        self._copy, self._combine, self._empty = self._copy_in, self._combine_on_gpu, self._gpu.empty
        self._readers = _Readers(edges, group.timeout)

    def _as_array(self, value: Any) -> Any:
        array = _cuda.as_array(value, self._edges.label)
        return array if _cuda.on_gpu(array) else np.asarray(array)

    def _copy_in(self, source: Any, target: Any, weight: float) -> None:
        with self._gpu.current():
            self._gpu.write(target, source)
            if weight != 1.0:
                target *= target.dtype.type(weight)
            self._gpu.current_stream().synchronize()

    def _seal(self, buffer: Any) -> None:
        finish_all_streams(self._gpu)  # the block may have used any of them

    def _flat(self, out: Any) -> Any:
        out = _cuda.as_array(out, self._edges.label)
        if _cuda.on_gpu(out) and not self._gpu.holds(out):
            raise ValueError(f"out is on cuda:{out.device.id}, so {self._edges.label} cannot write to it")
        return super()._flat(out)

    def _combine_on_gpu(self, inputs: list[Any], divisor: int, out: Any) -> None:
        gpu = self._gpu
        result = out if gpu.holds(out) else gpu.empty(len(out), out.dtype)
        with gpu.current():
            if len(inputs) > _MOST_INPUTS:
                total = gpu.empty(len(out), out.dtype)
                while len(inputs) > _MOST_INPUTS:
                    self._launch(inputs[:_MOST_INPUTS], 1, total)
                    inputs = [total, *inputs[_MOST_INPUTS:]]
            self._launch(inputs, divisor, result)
            gpu.current_stream().synchronize()
            self._edges.peers.listen()
            if self._drop_lost_messages():
                raise _SenderEnded
            if result is not out:
                out[...] = result.get()

    def _launch(self, inputs: list[Any], divisor: int, out: Any) -> None:
        addresses = [each.data.ptr for each in (out, *inputs)] + [0] * (_MOST_INPUTS - len(inputs))
        sizes = len(inputs), out.strides[0] // out.itemsize, len(out)
        job = struct.pack(f"3qd{len(addresses)}P", *sizes, divisor, *addresses)
        Kernel.of(self._gpu, self._source, "combine", len(out), job).queue(self._gpu.current_stream().ptr)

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

    def reduce(self, out: Any = None, *, timeout: float | None = None) -> tuple[int, int, Any]:
        while True:
            try:
                self._edges.peers.listen()
                return super().reduce(out, timeout=timeout)
            except _SenderEnded:
                continue

    def close(self, *, timeout: float | None = None) -> None:
        was_open = self._edges.is_open()
        super().close(timeout=timeout)
        if was_open:  # all are leaving, so the memory can be freed before this returns
            self._readers.wait(Deadline(self._group.timeout if timeout is None else timeout), to_leave=True)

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

    def __init__(self, edges: Edges, timeout: float | None) -> None:
        self._label, self._timeout = edges.label, timeout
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
