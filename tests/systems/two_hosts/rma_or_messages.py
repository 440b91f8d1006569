"""Why the relay uses messages: `on_two_hosts -n 1 python rma_or_messages.py` exchanges 32 MiB each way."""

import statistics
import time

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
other = 1 - comm.rank
sent = np.empty(8_388_700, np.float32)
received = np.empty_like(sent)


def by_messages():
    MPI.Request.Waitall([comm.Irecv(received, other), comm.Isend(sent, other)])


def by_rma():
    window.Lock(other)
    window.Put(sent, other)
    window.Unlock(other)


ways = {by_messages: []}
try:
    window = MPI.Win.Create(received, comm=comm)
    ways[by_rma] = []
except MPI.Exception as error:
    print(f"rank {comm.rank} gets no window: {error}")
for turn in range(21):
    for number, (way, seconds) in enumerate(ways.items()):
        sent[:] = 4 * turn + 2 * number + comm.rank
        comm.Barrier()
        began = time.perf_counter()
        way()
        comm.Barrier()
        seconds.append(time.perf_counter() - began)
        assert (received == 4 * turn + 2 * number + other).all()
if by_rma in ways:
    window.Free()
if comm.rank == 0:
    print({way.__name__: f"{1000 * statistics.median(seconds):.1f} ms" for way, seconds in ways.items()})
