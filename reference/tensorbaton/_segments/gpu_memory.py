"""Message slots on a GPU: opened through CUDA IPC on one host, and staged in pinned memory across hosts."""

import functools
from typing import Any

from .. import _cuda
from .._cuda.sharing import Block, Deed
from .memory import Array, Buffers
from .plan import Plan


class GpuBuffers(Buffers):
    """Memory is allocated or opened when the slots are first used."""

    def __init__(self, plan: Plan, slots: int, deed: Deed | None = None) -> None:
        self.handle, self.deed, self.slot_count = None, deed, slots
        self.nbytes = slots * self._slot_bytes(plan)
        self._plan = plan
        self._gpu = _cuda.gpu(plan.device, f"segment {plan.number}")

    @classmethod
    def shared(cls, plan: Plan, slots: int) -> "GpuBuffers":
        buffers = cls(plan, slots)
        buffers.deed = buffers.block.deed
        return buffers

    @classmethod
    def private(cls, plan: Plan, slots: int) -> "GpuBuffers":
        return cls(plan, slots)

    @functools.cached_property
    def block(self) -> Block:
        if self.deed is None:
            return Block.create(self._gpu, self.nbytes)
        return Block.open(self._gpu, self.deed, f"another rank's memory for segment {self._plan.number}")

    @functools.cached_property
    def slots(self) -> list[Any]:  # type: ignore[override]
        plan, memory = self._plan, self.block.bytes()
        starts = range(0, self.nbytes, self._slot_bytes(plan))
        return [self._gpu.view(memory, start, (plan.size,), plan.dtype) for start in starts]

    @functools.cached_property
    def _relay_stream(self) -> Any:
        """The default stream would make each message wait for the rank's own computing."""
        return self._gpu.stream()

    def open(self) -> None:
        if self.deed and not self.deed.is_void():
            self.writable(0)

    def close(self) -> None:
        vars(self).pop("slots", None)
        vars(self).pop("block", None)

    def writable(self, slot: int) -> Any:
        return self.slots[slot]

    def outgoing(self, slot: int, count: int) -> Array:
        staged = self.incoming(slot, count)
        with self._gpu.current():
            self.slots[slot][:count].get(self._relay_stream, out=staged)
        return staged

    def incoming(self, slot: int, count: int) -> Array:
        return self._gpu.host_buffer((count,), self._plan.dtype)

    def arrived(self, slot: int, staged: Array) -> None:
        with self._gpu.current():
            self.slots[slot][: len(staged)].set(staged, self._relay_stream)
            self._relay_stream.synchronize()
