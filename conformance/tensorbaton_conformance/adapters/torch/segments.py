"""Segments on gloo's all-reduce, between the processes of one host: `push` starts it and `reduce` waits."""

from datetime import timedelta
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.distributed import FileStore, ProcessGroupGloo


class Group:
    transport = "shm"  # the contract's word for a group that is joined by name on one host

    def __init__(self, gloo: Any) -> None:
        self.rank, self.size, self.gloo = gloo.rank(), gloo.size(), gloo

    @classmethod
    def join(cls, name: str, rank: int, size: int, timeout: float = 300) -> Self:
        store, options = FileStore(f"/dev/shm/{name}", size), ProcessGroupGloo._Options()
        options._devices = [ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        options._timeout = timedelta(seconds=timeout)
        store.set_timeout(options._timeout)
        return cls(ProcessGroupGloo(store, rank, size, options))

    def add_segment(self, number: int, size: int, dtype: str = "float32") -> "Segment":
        return Segment(self, size, dtype)

    def barrier(self) -> None:
        self.gloo.barrier().wait()

    def close(self) -> None:
        self.gloo = None


class Segment:
    def __init__(self, group: Group, size: int, dtype: str) -> None:
        self._group, self._size, self._dtype = group, size, dtype
        self._stored: Any = None

    def store(self, array: NDArray[Any], weight: float = 1.0) -> None:
        self._stored = torch.from_numpy(np.multiply(array, weight, dtype=self._dtype).reshape(self._size))

    def push(self) -> int:
        if self._stored is None:
            return 0
        self._sum, self._stored = self._stored, None
        self._work = self._group.gloo.allreduce([self._sum])
        return int(self._sum.nbytes * (self._group.size - 1))

    def reduce(self, out: NDArray[Any] | None = None) -> tuple[int, int, NDArray[Any]]:
        self._work.wait()
        return self._group.size - 1, 0, np.divide(self._sum.numpy(), self._group.size, out=out)
