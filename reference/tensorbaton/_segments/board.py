"""A rank's board: the few shared words that say what its buffers hold and what it has read.

Every word has one writer, the board's rank, so nothing is locked and a killed or stopped rank blocks nobody.

Under `notify_ack` there is one slot, rewritten only when every reader has used it. Otherwise a reader pins
the slot it reads, as with hazard pointers: it writes its pin and then checks that the message is still on
offer, while the writer withdraws a message and then checks the pins. One of them must see the other.
"""

from typing import Any

import numpy as np

from .._bell import BELL_BYTES, WEAK_ORDER, Bell, fence
from .._cuda.sharing import Deed
from .._device import CPU
from .gpu_memory import GpuBuffers
from .memory import Array, Buffers, MemoryHandle
from .plan import Plan

LATEST = 0  # the version of the newest message; versions count pushes from 1
SLICE = 1  # the version whose average this rank's slice holds
LEFT = 2  # 1 once this rank has left the segment
BLAME = 3  # 1 + the lost rank that has stalled this one
CLOSING = 4  # 1 while this rank waits for the others to close the segment
ASLEEP = (
    5  # how many threads have to be rung. One that is missed in the instant of dozing off wakes after a nap
)


def _kind(plan: Plan) -> type[Buffers]:
    return Buffers if plan.device == CPU else GpuBuffers


class Board:
    def __init__(self, plan: Plan, rank: int, buffers: Buffers, memory: Array, bell: Bell) -> None:
        self.rank, self.buffers, self.bell = rank, buffers, bell
        self.nbytes = memory.nbytes + buffers.nbytes
        self._kept = plan.messages_kept
        self._one_slot = buffers.slot_count == 1
        words = memory[BELL_BYTES:].data.cast("q")
        rows = []
        for length in self._row_lengths(plan, buffers):
            rows.append(words[:length])
            words = words[length:]
        self.words = rows[0]
        # By sender: the version last used, and 1 + the slot being read.
        self.used, self._pins = rows[1:3]
        # By slot. Version 0 means that the slot has no message on offer.
        self._versions, self.rounds, self.offsets, self.counts = rows[3:7]
        self.weights = rows[7].cast("B").cast("d")

    @staticmethod
    def _row_lengths(plan: Plan, buffers: Buffers) -> list[int]:
        return [6, *[plan.ranks] * 2, *[buffers.slot_count] * 5]

    @classmethod
    def _bytes(cls, plan: Plan, buffers: Buffers) -> int:
        return -(-(BELL_BYTES + 8 * sum(cls._row_lengths(plan, buffers))) // 4096) * 4096

    @classmethod
    def create(cls, plan: Plan) -> tuple["Board", list[MemoryHandle]]:
        """This rank's own board, and the handles that other ranks on the host attach it by."""
        buffers = _kind(plan).shared(plan, plan.slots(len(plan.send_to)))
        nbytes = cls._bytes(plan, buffers)
        handle = MemoryHandle.create(nbytes)
        handle.reserve(0, nbytes)
        memory = handle.map()
        handles = [handle, buffers.handle] if buffers.handle else [handle]
        return cls(plan, plan.rank, buffers, memory, Bell(memory, new=True)), handles

    @classmethod
    def attach(
        cls, plan: Plan, rank: int, readers: int, handles: list[MemoryHandle], deed: list[Any] | None
    ) -> "Board":
        if len(handles) != (
            1 if deed else 2
        ):  # the kernel drops descriptors that the receiver has no room for
            raise OSError(f"too many open files to receive the memory of rank {rank}")
        memory = handles[0].map()
        slots = plan.slots(readers)
        buffers = GpuBuffers(plan, slots, Deed(*deed)) if deed else Buffers.attached(plan, slots, handles[1])
        return cls(plan, rank, buffers, memory, Bell(memory, new=False))

    @classmethod
    def mirror(cls, plan: Plan, rank: int, bell: Bell) -> "Board":
        """A stand-in for the board of a rank on another host, written by whoever answers `bell`."""
        buffers = _kind(plan).private(plan, plan.slots(readers=1))
        mirror = cls(plan, rank, buffers, np.zeros(cls._bytes(plan, buffers), np.uint8), bell)
        mirror.words[ASLEEP] = 1
        return mirror

    def free_slot(self, readers: list["Board"]) -> int:
        """A slot that no reader holds or can come to hold. Under `notify_ack`, wait for the readers first."""
        if WEAK_ORDER or not self._one_slot:
            fence()
        if self._one_slot:
            return 0
        pinned = {reader._pins[self.rank] - 1 for reader in readers}
        return next(slot for slot, version in enumerate(self._versions) if not version and slot not in pinned)

    def publish(
        self,
        slot: int,
        version: int,
        round_: int,
        offset: int,
        count: int,
        weight: float,
        readers: list["Board"],
    ) -> None:
        """Offer the message in `slot`. It replaces an unread one of the same round."""
        self.rounds[slot], self.offsets[slot], self.counts[slot] = round_, offset, count
        self.weights[slot] = weight
        if WEAK_ORDER:
            fence()
        if not self._one_slot:
            older = [(each, old) for old, each in enumerate(self._versions) if each and old != slot]
            self._versions[slot] = version
            used_by_all = min(reader.used[self.rank] for reader in readers)
            for age, (old_version, old) in enumerate(sorted(older, reverse=True), 1):
                if age >= self._kept or old_version <= used_by_all or self.rounds[old] == round_:
                    self._versions[old] = 0
        self.words[LATEST] = version
        if WEAK_ORDER:
            fence()
        for reader in readers:
            if reader.words[ASLEEP]:
                reader.bell.ring()

    def take(self, sender: "Board", after: int) -> tuple[int, int]:
        """Hold the oldest message on offer that is newer than `after`; there must be one. Version and slot."""
        if sender._one_slot:
            if WEAK_ORDER:
                fence()
            return after + 1, 0
        while True:
            if fresh := [(version, slot) for slot, version in enumerate(sender._versions) if version > after]:
                version, slot = min(fresh)
                self._pins[sender.rank] = slot + 1
                fence()
                if sender._versions[slot] == version:
                    return version, slot

    def release(self, sender: "Board", version: int) -> None:
        """Count the message as used, and let the sender have its slot back."""
        if WEAK_ORDER:
            fence()
        self.used[sender.rank] = version
        if WEAK_ORDER:
            fence()
        if not sender._one_slot:
            self._pins[sender.rank] = 0
        elif sender.words[ASLEEP]:
            sender.bell.ring()

    def announce(self, word: int, value: int, neighbours: list["Board"]) -> None:
        fence()
        self.words[word] = value
        for neighbour in neighbours:
            neighbour.bell.ring()
