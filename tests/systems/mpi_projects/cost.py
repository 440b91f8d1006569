"""What the checker adds to a call, in microseconds. It needs idle cores: pytest -s cost.py"""

import statistics
import time

import numpy as np
import pytest
from mpi4py import MPI

from tensorbaton_conformance.mpi_rules.interception import suspended

LIMIT = 20
CALLS, ROUNDS = 2000, 9


def _nonblocking(comm, out, into):
    other = 1 - comm.rank
    MPI.Request.Waitall([comm.Irecv(into, other), comm.Isend(out, other)])


def _ping_pong(comm, out, into):
    for rank in range(2):
        comm.Send(out, 1 - rank) if comm.rank == rank else comm.Recv(into, rank)


STEPS = {
    "Barrier": (1, lambda comm, out, into: comm.Barrier()),
    "allreduce": (1, lambda comm, out, into: comm.allreduce(1)),
    "Allreduce": (1, lambda comm, out, into: comm.Allreduce(out, into)),
    "Alltoallv": (1, lambda comm, out, into: comm.Alltoallv([out, [2, 2]], [into, [2, 2]])),
    "Iallreduce+Wait": (2, lambda comm, out, into: comm.Iallreduce(out, into).Wait()),
    "sendrecv": (1, lambda comm, out, into: comm.sendrecv(1, 1 - comm.rank)),
    "Sendrecv": (1, lambda comm, out, into: comm.Sendrecv(out, 1 - comm.rank, recvbuf=into)),
    "Send+Recv": (2, _ping_pong),
    "Irecv+Isend+Waitall": (3, _nonblocking),
}


@pytest.mark.ranks(2, timeout=600)
@pytest.mark.parametrize("size", [4, 4096, 32768])
@pytest.mark.parametrize("name", STEPS)
def test_cost(comm, name, size):
    (calls, step), out, into = STEPS[name], np.ones(size), np.zeros(size)

    def microseconds():
        comm.Barrier()
        began = time.perf_counter()
        for _ in range(CALLS):
            step(comm, out, into)
        return (time.perf_counter() - began) / (CALLS * calls) * 1e6

    added = []
    for _ in range(ROUNDS):
        with suspended():
            bare = microseconds()
        added.append(microseconds() - bare)
    if comm.rank == 0:
        print(
            f"\n{name} of {out.nbytes} bytes: {bare:.1f} us, and {statistics.median(added):.1f} more when checked"
        )
    assert statistics.median(added) <= LIMIT
