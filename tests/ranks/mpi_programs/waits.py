"""Ranks that wait for good."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mpi4py import MPI

from . import program
from .messages import LARGE


def _swap(comm, in_step, send, receive):
    for step in (send, receive) if in_step or comm.rank == 0 else (receive, send):
        step(1 - comm.rank)


@program("ranks 0, 1 wait for each other in a circle", "source=1", "source=0", sticks=True)
def both_receive_first(comm, wrong):
    _swap(comm, wrong, lambda other: comm.recv(source=other), lambda other: comm.send(1, other))


@program("in a circle", "comm.Send(", sticks=True)
def both_send_much_first(comm, wrong):
    data = np.zeros(LARGE)
    _swap(comm, wrong, lambda other: comm.Send(data, other), lambda other: comm.Recv(data, other))


@program("ranks 0, 1, 2 wait for each other", "comm.ssend(", ranks=3, sticks=True)
def synchronous_ring(comm, wrong):
    after = (comm.rank + 1) % comm.size
    if wrong:
        comm.ssend(1, after)
        comm.recv()
    else:
        comm.sendrecv(1, after)


@program("rank 1 waits for rank 0, which has finished", "no receive matches", "tag=1", "tag=2", sticks=True)
def tags_that_differ(comm, wrong):
    if comm.rank == 0:
        comm.Send(np.ones(1), 1, tag=1)
    else:
        comm.Recv(np.zeros(1), 0, tag=1 + wrong)


@program("rank 0 waits for ranks 1, 2, which have finished", "source=any", ranks=3, sticks=True)
def one_wildcard_receive_too_many(comm, wrong):
    if comm.rank:
        comm.send(1, 0)
    else:
        for _ in range(2 + wrong):
            comm.recv()


@program("deadlock", "comm.Dup().recv(", sticks=True)
def wrong_communicator(comm, wrong):
    copy = comm.Dup()
    if comm.rank == 0:
        comm.send(1, 1)
    else:
        (copy if wrong else comm).recv(source=0)


@program("in a circle", "comm.Barrier(", "comm.recv(", sticks=True)
def barrier_between_send_and_receive(comm, wrong):
    if comm.rank == 0:
        comm.Barrier()
        comm.send(1, 1)
    else:
        for step in (comm.recv, comm.Barrier)[:: 1 if wrong else -1]:
            step()


@program("in a circle", "comm.Dup().Barrier(", sticks=True)
def two_communicators_in_opposite_orders(comm, wrong):
    for one in (comm, comm.Dup())[:: -1 if wrong and comm.rank else 1]:
        one.Barrier()


@program("in a circle", "Waitall()", "comm.Irecv(", sticks=True)
def waiting_before_sending(comm, wrong):
    other = 1 - comm.rank
    requests = [comm.Irecv(np.zeros(1), other, tag) for tag in range(2)]
    comm.Send(np.ones(1), other, 0)
    MPI.Request.Waitall(requests if wrong else [])
    comm.Send(np.ones(1), other, 1)
    MPI.Request.Waitall(requests)


@program("in a circle", "Waitall()", sticks=True)
def halo_with_crossed_tags(comm, wrong):
    before, after = comm.Create_cart([2]).Shift(0, 1)
    requests = [comm.Irecv(np.zeros(1), before, 0), comm.Irecv(np.zeros(1), after, 1)]
    requests += [comm.Isend(np.ones(1), after, int(wrong)), comm.Isend(np.ones(1), before, int(not wrong))]
    MPI.Request.Waitall(requests)


@program("which has finished", "waitany()", sticks=True)
def waiting_for_any_of_none(comm, wrong):
    if comm.rank == 0:
        requests = [comm.irecv(source=1, tag=tag) for tag in range(2)]
        for _ in requests:
            MPI.Request.waitany(requests)
    else:
        for tag in range(2 - wrong):
            comm.send(1, 0, tag)


@program("which has finished", "comm.Probe(", sticks=True)
def probing_for_nothing(comm, wrong):
    if comm.rank == 0:
        comm.Probe(1)
        comm.recv()
    elif not wrong:
        comm.send(1, 0)


@program("rank 0 waits for itself", ranks=1, sticks=True)
def synchronous_send_to_oneself(comm, wrong):
    request = comm.issend(1, 0)
    if wrong:
        request.wait()
    comm.recv()
    request.wait()


@program("ranks 0, 1 wait for each other", ranks=3, sticks=True)
def circle_beside_a_busy_rank(comm, wrong):
    if comm.rank == 2:
        threading.Event().wait(600 * wrong)
    else:
        both_receive_first(comm, wrong)


@program("in a circle", "Create_intercomm().recv(", sticks=True)
def circle_between_two_groups(comm, wrong):
    between = comm.Split(comm.rank).Create_intercomm(0, comm, 1 - comm.rank, tag=5)
    _swap(comm, wrong, lambda _: between.recv(source=0), lambda _: between.send(1, 0))


@program("in a circle", sticks=True)
def circle_in_pool_threads(comm, wrong):
    with ThreadPoolExecutor(2) as pool:
        pool.submit(both_receive_first, comm, wrong).result()


@program("in a circle", "comm.Send(", sticks=True, unbuffered=True)
def both_send_little_first(comm, wrong):
    data = np.zeros(1)
    _swap(comm, wrong, lambda other: comm.Send(data, other), lambda other: comm.Recv(data, other))


@program("in a circle", "tag=0", "tag=1", sticks=True, unbuffered=True)
def received_in_another_order(comm, wrong):
    for tag in (0, 1)[:: -1 if wrong and comm.rank else 1]:
        comm.recv(tag=tag) if comm.rank else comm.isend(tag, 1, tag).wait()


@program("in a circle", "comm.bcast(", sticks=True, unbuffered=True)
def root_that_does_not_expect_to_wait(comm, wrong):
    steps = [lambda: comm.bcast(1), comm.recv if comm.rank else lambda: comm.send(1, 1)]
    for step in steps[:: -1 if wrong and comm.rank else 1]:
        step()
