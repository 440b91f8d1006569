"""Segments on MPI's own non-blocking all-reduce: a control, in which the suite should find nothing."""

import importlib.metadata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # importing it starts MPI, which only the ranks may do
    from mpi4py import MPI

__version__ = f"mpi4py {importlib.metadata.version('mpi4py')}"

CAPABILITIES = {"segments.reductions"}


class Group:
    transport = "mpi"

    def __init__(self, comm: "MPI.Intracomm") -> None:
        self._comm = comm.Dup()
        self.rank, self.size = comm.rank, comm.size

    @classmethod
    def from_mpi(cls, comm: "MPI.Intracomm") -> "Group":
        return cls(comm)

    def add_segment(
        self, number: int, size: int, dtype: str = "float32", reduce: str = "avg_all"
    ) -> "Segment":
        return Segment(self._comm.Dup(), size, dtype, reduce)

    def barrier(self) -> None:
        self._comm.Barrier()

    def close(self) -> None:
        self._comm.Free()


class Segment:
    def __init__(self, comm: "MPI.Intracomm", size: int, dtype: str, reduction: str) -> None:
        self._comm, self._reduction = comm, reduction
        self._own, self._total = np.zeros(size, dtype), np.zeros(size, dtype)
        self._unsent = False
        self._request: MPI.Request | None = None

    @contextmanager
    def storing(self) -> Iterator[NDArray[Any]]:
        self._complete()  # MPI reads the buffer until then
        yield self._own
        self._unsent = True

    def store(self, array: NDArray[Any], weight: float = 1.0) -> None:
        with self.storing() as buffer:
            np.multiply(array, weight, out=buffer)

    def push(self) -> int:
        if not self._unsent:
            return 0
        self._unsent = False
        self._request = self._comm.Iallreduce(self._own, self._total)
        return int(self._own.nbytes * (self._comm.size - 1))

    def _complete(self) -> None:
        if self._request is not None:
            self._request.Wait()
            self._request = None

    def reduce(self, out: NDArray[Any] | None = None) -> tuple[int, int, NDArray[Any] | None]:
        self._complete()
        count = self._comm.size - 1
        if self._reduction == "avg_all":
            return count, 0, np.divide(self._total, count + 1, out=out)
        if count == 0:
            return 0, 0, None
        received = np.subtract(self._total, self._own, out=out)
        if self._reduction == "avg_received":
            received /= count
        return count, 0, received

    def close(self) -> None:
        self._complete()
        self._comm.Free()
