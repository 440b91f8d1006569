"""Messages, requests and buffers that are mishandled."""

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from . import program

LARGE = 1 << 18


@program("a message was never received", "comm.send(", "tag=7")
def forgotten_receive(comm, wrong):
    if comm.rank == 0:
        comm.send("hello", dest=1, tag=7)
    elif not wrong:
        comm.recv(source=0)


@program("a message was never received", "comm.Send(", ranks=3)
def one_wildcard_receive_too_few(comm, wrong):
    if comm.rank:
        comm.Send(np.ones(1), 0)
    else:
        for _ in range(2 - wrong):
            comm.Recv(np.zeros(1))


@program("a message was never received", "comm.Dup().Send(")
def left_on_a_freed_communicator(comm, wrong):
    copy = comm.Dup()
    if comm.rank == 0:
        copy.Send(np.ones(1), 1, tag=4321)
    elif not wrong:
        copy.Recv(np.zeros(1), 0)
    comm.Barrier()
    copy.Free()


@program("a message was never received")
def probed_and_left(comm, wrong):
    if comm.rank == 0:
        comm.send(1, 1)
    else:
        comm.probe(0)
        if not wrong:
            comm.recv()


@program("matched, and never received", "comm.mprobe(")
def matched_and_left(comm, wrong):
    if comm.rank == 0:
        comm.send(1, 1)
    else:
        message = comm.mprobe()
        if not wrong:
            message.recv()


@program("a request was never completed", "comm.Isend(")
def send_that_is_not_waited_for(comm, wrong):
    if comm.rank == 0:
        request = comm.Isend(np.ones(2), 1)
        if not wrong:
            request.Wait()
    else:
        comm.Recv(np.zeros(2), 0)


@program("a request was never completed", "comm.irecv(")
def receive_that_is_tested_once(comm, wrong):
    if comm.rank == 0:
        request = comm.irecv(source=1)
        assert request.test() == (False, None)
    comm.Barrier()
    if comm.rank == 1:
        comm.send(1, 0)
    elif not wrong:
        request.wait()


@program("a request was never completed", "tag=0")
def overwritten_request(comm, wrong):
    requests = [comm.isend(tag, 1 - comm.rank, tag) for tag in range(2)]
    assert [comm.recv(tag=tag) for tag in range(2)] == [0, 1]
    MPI.Request.waitall(requests[wrong:])


@program("a request was never completed")
def waitany_for_waitall(comm, wrong):
    requests = [comm.Irecv(np.zeros(1), tag=tag) for tag in range(2)]
    for tag in range(2):
        comm.Send(np.ones(1), 1 - comm.rank, tag)
    (MPI.Request.Waitany if wrong else MPI.Request.Waitall)(requests)


@program("a request was never completed", "comm.Ibarrier(")
def barrier_that_is_not_waited_for(comm, wrong):
    request = comm.Ibarrier()
    comm.allreduce(1)
    if not wrong:
        request.Wait()


@program("cancelled, and never completed")
def cancelled_and_dropped(comm, wrong):
    request = comm.Irecv(np.zeros(1))
    request.Cancel()
    if not wrong:
        request.Wait()


@program("a request was never completed", "comm.Send_init(")
def persistent_send_left_active(comm, wrong):
    if comm.rank == 0:
        request = comm.Send_init(np.ones(1), 1)
        request.Start()
        if not wrong:
            request.Wait()
            request.Free()
    else:
        comm.Recv(np.zeros(1))


@program("differ in dtype", "2 x float64", "2 x int64")
def received_as_another_type(comm, wrong):
    if comm.rank == 0:
        comm.Send(np.ones(2), 1)
    else:
        comm.Recv(np.zeros(2, np.int64 if wrong else np.float64), MPI.ANY_SOURCE)


@program("differ in dtype", "a pickled object", sticks=True)
def pickle_received_as_an_array(comm, wrong):
    if comm.rank == 0:
        comm.send(np.ones(2), 1) if wrong else comm.Send(np.ones(2), 1)
    else:
        comm.Irecv(np.zeros(100), 0).Wait()


@program("differ in dtype", "3 x int32", sticks=True)
def no_whole_number_of_elements(comm, wrong):
    if comm.rank == 0:
        comm.Send(np.ones(3, np.int32), 1)
    else:
        comm.Recv(np.zeros(3, np.float64 if wrong else np.int32), 0)


@program("differ in dtype", "comm.recv(")
def array_received_as_a_pickle(comm, wrong):
    if comm.rank == 0:
        comm.Send(np.ones(2), 1) if wrong else comm.send(np.ones(2), 1)
    else:
        comm.recv()


@program("differ in dtype", "comm.Sendrecv(")
def exchange_of_unlike_types(comm, wrong):
    dtype = np.int32 if wrong and comm.rank else np.float32
    comm.Sendrecv(np.ones(3, dtype), 1 - comm.rank, recvbuf=np.zeros(3, dtype))


@program("differ in count", "4 x float64", "3 x float64")
def truncated_message(comm, wrong):
    if comm.rank == 0:
        comm.Send(np.ones(4), 1)
    else:
        comm.Recv(np.zeros(4 - wrong), 0)


@program("differ in count", "comm.Irecv(", sticks=True)
def truncated_among_several(comm, wrong):
    other = 1 - comm.rank
    MPI.Request.Waitall(
        [comm.Irecv(np.zeros(4 - (wrong and comm.rank)), other), comm.Isend(np.ones(4), other)]
    )


def _change_while_sending(comm, wrong, data, place, start):
    if comm.rank == 0:
        request = start(data)
        if wrong:
            data[place] = 5
        request.Wait()
        data[place] = 6
    else:
        comm.Recv(np.zeros(data.size), 0)


@program("a buffer changed while it was in flight", "comm.Isend(", "Wait()")
def send_buffer_reused_early(comm, wrong):
    _change_while_sending(comm, wrong, np.zeros(8), 3, lambda data: comm.Isend(data, 1))


@program("a buffer changed while it was in flight")
def one_element_of_a_large_buffer(comm, wrong):
    _change_while_sending(comm, wrong, np.zeros(LARGE), 123_457, lambda data: comm.Isend(data, 1))


@program("a buffer changed while it was in flight", "datatype of 32 bytes")
def column_changed_in_flight(comm, wrong):
    column = MPI.DOUBLE.Create_vector(4, 1, 4).Commit()
    grid = np.zeros((4, 4))
    if comm.rank == 0:
        request = comm.Isend([grid, 1, column], 1)
        column.Free()
        grid[2, 0 if wrong else 1] = 1
        request.Wait()
    else:
        comm.Recv(np.zeros(4), 0)


@program("a buffer changed while it was in flight", "comm.Iallreduce(")
def collective_buffer_changed(comm, wrong):
    mine, total = np.ones(4), np.zeros(4)
    request = comm.Iallreduce(mine, total)
    mine += wrong
    request.Wait()


@program("a buffer changed while it was in flight", "comm.Irecv(")
def receive_buffer_written_before_arrival(comm, wrong):
    data = np.zeros(4)
    if comm.rank == 1:
        request = comm.Irecv(data, 0)
        data[:] = 3 * wrong
        comm.send("ready", 0)
        request.Wait()
    else:
        comm.recv()
        comm.Send(np.full(4, 7.0), 1)


@program("a buffer changed while it was in flight", "comm.Irecv(")
def receive_buffer_written_after_arrival(comm, wrong):
    data = np.zeros(4)
    if comm.rank == 1:
        request = comm.Irecv(data, 0, tag=0)
        comm.recv(tag=1)
        if wrong:
            data[1] = 3
        request.Wait()
    else:
        comm.Ssend(np.full(4, 7.0), 1, tag=0)
        comm.send("sent", 1, tag=1)


@program("a buffer changed while it was in flight", "comm.Ibcast(")
def broadcast_buffer_written_before_arrival(comm, wrong):
    data, aside = np.full(4, 7.0 * (comm.rank == 0)), comm.Dup()
    if comm.rank == 0:
        aside.recv()
    request = comm.Ibcast(data)
    if comm.rank == 1:
        data += wrong
        request.Test()
        aside.send("ready", 0)
    request.Wait()


@program("a buffer changed while it was in flight")
def large_pickle_changed_in_flight(comm, wrong):
    comm, data = pkl5.Intracomm(comm), np.zeros(LARGE)
    if comm.rank == 0:
        request = comm.isend(data, 1)
        data += wrong
        request.wait()
    else:
        comm.recv(source=0)


@program("two calls use one buffer at once")
def two_receives_overlap(comm, wrong):
    data, other = np.zeros(6), 1 - comm.rank
    requests = [comm.Irecv(data[:3], other), comm.Irecv(data[3 - wrong : 6 - wrong], other)]
    for _ in requests:
        comm.Send(np.zeros(3), other)
    MPI.Request.Waitall(requests)


@program("two calls use one buffer at once", "comm.Isend(", "comm.Recv(")
def receive_into_what_is_being_sent(comm, wrong):
    data, other = np.zeros(3), 1 - comm.rank
    request = comm.Isend(data, other)
    comm.Recv(data if wrong else np.zeros(3), other)
    request.Wait()
