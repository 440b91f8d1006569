"""A barrier in shared memory, for a group on one host. Each rank writes only its own line."""

import os

from .._bell import BELL_BYTES, WEAK_ORDER, Bell, fence
from .._deadline import Deadline
from . import tuning
from .memory import MemoryHandle
from .peers import Peers, nap, spin, timed_out

_LINE = 2 * BELL_BYTES  # a bell, and then two words
_REACHED, _ASLEEP = 0, 1  # how many barriers the rank has come to, and whether it has to be rung


class Barrier:
    def __init__(self, handle: MemoryHandle, rank: int, peers: Peers) -> None:
        lines = handle.map().reshape(-1, _LINE)
        self._bells = [Bell(line, new=other == rank) for other, line in enumerate(lines)]
        self._words = [line[BELL_BYTES:].data.cast("q") for line in lines]
        self._rank, self._peers = rank, peers
        self.passed = 0

    @staticmethod
    def memory(ranks: int) -> MemoryHandle:
        handle = MemoryHandle.create(ranks * _LINE)
        os.posix_fallocate(handle.descriptor, 0, ranks * _LINE)
        return handle

    def wait(self, label: str, timeout: float | None) -> None:
        """After a timeout or Ctrl-C, the next call carries on."""
        if WEAK_ORDER:
            fence()
        self._words[self._rank][_REACHED] = turn = self.passed + 1
        if WEAK_ORDER:
            fence()
        for words, bell in zip(self._words, self._bells, strict=False):
            if words[_ASLEEP]:
                bell.ring()
        if self._missing() and not spin(self._missing, tuning.SPIN_SECONDS if timeout != 0 else 0):
            self._sleep(label, Deadline(timeout))
        if WEAK_ORDER:
            fence()
        self.passed = turn

    def _missing(self) -> list[int]:
        ranks = []
        for rank, words in enumerate(self._words):
            if words[_REACHED] <= self.passed:
                ranks.append(rank)
        return ranks

    def _sleep(self, label: str, deadline: Deadline) -> None:
        peers, own = self._peers, self._words[self._rank]
        try:
            own[_ASLEEP] = 1
            fence()
            while self._missing():
                peers.listen()
                peers.require_open(label)
                missing = {*self._missing()}  # a rank may have come just before it went
                if gone := sorted(missing & peers.died) or sorted(missing & peers.left):
                    raise peers.loss(label, gone[0], "reach the barrier")
                if missing and deadline.expired():
                    raise timed_out(label, deadline, missing, "reach the barrier")
                if missing:
                    self._bells[self._rank].wait(nap(deadline))
        finally:
            own[_ASLEEP] = 0
