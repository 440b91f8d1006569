"""Programs that look like faults, and are none. Pauses are longer than the checker takes to call a deadlock."""

import array
import ctypes
import pickle
import threading
import time

import numpy as np
import pytest
from mpi4py import MPI
from mpi4py.util import dtlib, pkl5

import tensorbaton as tb

from . import program

PAUSE = 1.2
LASTING = np.zeros(1 << 17)


@program(ranks=3)
def chain_behind_a_slow_rank(comm):
    if comm.rank == 0:
        time.sleep(PAUSE)
    else:
        comm.recv(source=MPI.ANY_SOURCE)
    if comm.rank < 2:
        comm.ssend(1, comm.rank + 1)


@program()
def answer_from_a_slow_thread(comm):
    other = 1 - comm.rank
    if comm.rank == 0:
        (late := threading.Timer(PAUSE, comm.send, (1, other))).start()
        comm.recv(source=other)
        late.join()
    else:
        comm.send(comm.recv(source=other), other)


class _SlowToLoad:
    def __reduce__(self):
        return time.sleep, (PAUSE,)


@program()
def slow_unpickling_after_the_sender_has_finished(comm):
    comm.send(_SlowToLoad(), 1) if comm.rank == 0 else comm.recv()


@program(ranks=3)
def workers_with_wildcards(comm):
    status = MPI.Status()
    if comm.rank == 0:
        for task in [*range(40), None, None]:
            comm.recv(status=status)
            comm.send(task, status.source, tag=status.tag)
    else:
        while comm.sendrecv("free", 0, sendtag=comm.rank, source=0) is not None:
            pass


@program()
def waited_for_in_reverse(comm):
    """All have one envelope, and each has its own type."""
    arrays = [np.full(2, 3, dtype) for dtype in (np.int64, np.float64, np.uint64)]
    if comm.rank == 0:
        for one in arrays:
            comm.Send(one, 1)
    else:
        sources = MPI.ANY_SOURCE, 0, MPI.ANY_SOURCE
        requests = [
            comm.Irecv(np.zeros_like(one), source) for one, source in zip(arrays, sources, strict=True)
        ]
        for request in reversed(requests):
            request.Wait()


@program(ranks=3)
def subgroups_do_different_things(comm):
    part = comm.Split(comm.rank == 1)
    if comm.rank == 1:
        part.Bcast(np.zeros(3, np.int8))
    else:
        for _ in range(3):
            part.allreduce(1, MPI.MAX)
        ends = comm.Create_group(part.group)
        ends.Barrier()
        ends.Free()
    part.Free()
    assert bool(comm.Create(comm.group.Incl([2]))) == (comm.rank == 2)


@program()
def collectives_on_two_communicators_in_any_order(comm):
    both = (comm, comm.Dup())[:: -1 if comm.rank else 1]
    MPI.Request.Waitall([one.Iallreduce(MPI.IN_PLACE, np.ones(2)) for one in both])


@program()
def types_that_match_by_signature(comm):
    pair = MPI.DOUBLE.Create_contiguous(2).Commit()
    comm.Bcast([np.zeros(4), 2, pair] if comm.rank else np.zeros(4))
    comm.Bcast(np.zeros(2, np.longlong) if comm.rank else [array.array("l", [0, 0]), "l"])
    comm.Bcast([np.zeros(2), MPI.BYTE] if comm.rank else [bytearray(16), MPI.BYTE])
    comm.Bcast(np.zeros((2, 3), order="F" if comm.rank else "C"))
    comm.Bcast((ctypes.c_int * 2)() if comm.rank else [np.zeros(9, np.int32), (2, 3), MPI.INT32_T])
    comm.Bcast(np.zeros(0, np.int8 if comm.rank else np.float32))
    record = np.dtype([("id", "i4"), ("place", "f8", 3)], align=True)
    comm.Bcast([np.zeros(2, record), dtlib.from_numpy_dtype(record).Commit()])
    pair.Free()


@program(ranks=3)
def every_collective_in_place_and_not(comm):
    rank, counts = comm.rank, [1, 2, 0]
    for start in ("", "I"):

        def call(name, *arguments, start=start, **keywords):
            request = getattr(comm, (start + name).capitalize())(*arguments, **keywords)
            return request and request.Wait()

        root = rank == 1
        call("gather", MPI.IN_PLACE if root else np.ones(2), np.zeros(6) if root else None, root=1)
        call("gatherv", np.ones(counts[rank]), [np.zeros(9), (counts, [4, 0, 8])] if root else None, 1)
        call("scatter", np.ones(6) if root else np.ones(1, bool), MPI.IN_PLACE if root else np.zeros(2), 1)
        call("scatterv", np.ones(7) if root else None, np.zeros(3 if rank == 0 else 2), 1)
        call("allgather", MPI.IN_PLACE, np.zeros(6))
        call("allgatherv", MPI.IN_PLACE, [np.zeros(3), counts])
        call("alltoall", [np.ones(9), 2], [np.zeros(6), 2, MPI.DOUBLE])
        call("alltoallv", [np.ones(3), counts], [np.zeros(6), counts[rank]])
        types, places = [MPI.INT, MPI.FLOAT, MPI.INT], [0, 4, 8]
        given, taken = ([bytearray(12), [1] * 3, places, one] for one in (types, [types[rank]] * 3))
        call("alltoallw", given, taken)
        call("reduce", MPI.IN_PLACE if root else np.ones(2), np.ones(2) if root else None, root=1)
        call("reduce_scatter_block", np.ones(6), np.zeros(2))
        call("reduce_scatter", np.ones(3), np.zeros(counts[rank]), counts)
        call("exscan", np.ones(2), np.zeros(2))
    comm.barrier() if rank else comm.Barrier()
    comm.allreduce(sendobj=1, op=max if rank else MPI.MAX)


@program(ranks=3)
def halo_exchange(comm):
    line = comm.Create_cart([3], periods=False if comm.rank else [0])
    before, after = line.Shift(0, 1)
    grid = np.full((4, 4), float(comm.rank))
    column = MPI.DOUBLE.Create_vector(4, 1, 4).Commit()
    for _ in range(3):
        flat = grid.reshape(-1)
        requests = [line.Irecv([flat, 1, column], before), line.Isend([flat[2:], 1, column], after)]
        grid[:, 1] += 1
        MPI.Request.Waitall(requests)
    line.Neighbor_alltoall(np.ones(2), np.zeros(2))
    line.Sendrecv_replace(grid, after, source=before)
    assert line.neighbor_allgather(comm.rank)[0] == (comm.rank - 1 if comm.rank else None)


@program()
def parts_of_one_buffer(comm):
    data, other = np.zeros(12), 1 - comm.rank
    requests = [comm.Isend([data, 3], other), comm.Isend(data[:3], other), comm.Irecv([data, (3, 3)], other)]
    data[6:] = 1
    comm.Recv(data[6:], other)  # more room than the message needs
    while not MPI.Request.Testall(requests):
        pass


@program()
def every_way_to_end_a_request(comm):
    other, kept = 1 - comm.rank, np.ones(1)
    comm.Isend(kept, other, 9).Free()
    comm.Recv(np.zeros(1), other, 9)
    unwanted, status = comm.Irecv(np.zeros(1), tag=8), MPI.Status()
    unwanted.Cancel()
    unwanted.Wait(status)
    assert status.Is_cancelled()
    for end in ("Waitany", "Waitsome", "Testany", "Testsome", "waitany", "testall", "waitsome", "testany"):
        pickles = end.islower()
        requests = [comm.irecv(tag=tag) if pickles else comm.Irecv(np.zeros(1), tag=tag) for tag in range(3)]
        requests += [(comm.isend if pickles else comm.Isend)(kept, other, tag) for tag in range(3)]
        while any(requests):
            getattr(MPI.Request, end)(requests)
    request, statuses = comm.Irecv(np.zeros(1)), []
    MPI.Request(comm.Issend(kept, other, 4)).Wait()
    while not request.Get_status():
        pass
    MPI.Request.Waitall((request, MPI.REQUEST_NULL), statuses)
    assert [(one.source, one.tag) for one in statuses[:1]] == [(other, 4)]
    comm.Barrier()


@program()
def sender_finishes_long_before_its_message_arrives(comm):
    """With gaps in the datatype, the sender's MPI has to take part."""
    if comm.rank == 0:
        gapped = MPI.DOUBLE.Create_vector(len(LASTING) // 2, 1, 2).Commit()
        comm.Isend([LASTING, 1, gapped], 1).Free()
    else:
        time.sleep(0.1)
        comm.Recv(np.zeros(len(LASTING) // 2))


@program()
def persistent_requests(comm):
    out, into, other = np.zeros(2), np.zeros(2), 1 - comm.rank
    requests = [comm.Recv_init(into, other), comm.Send_init(out, other)]
    for step in range(3):
        out[:] = step
        MPI.Prequest.Startall(requests)
        MPI.Request.Waitall(requests)
        assert into[0] == step
    requests[0].Wait()
    for request in requests:
        request.Free()


@program()
def matched_probes(comm):
    other, status = 1 - comm.rank, MPI.Status()
    requests = [comm.Isend(np.ones(3), other), comm.isend(obj="x", dest=other), comm.Isend(np.ones(1), other)]
    message = comm.Mprobe(status=status)
    message.Recv(np.zeros(status.Get_count(MPI.DOUBLE)))
    while not (message := MPI.Message.iprobe(comm)):
        pass
    assert message.irecv().wait() == "x"
    MPI.Message.Probe(comm).Irecv(np.zeros(1)).Wait()
    MPI.Request.Waitall(requests)


@program()
def pickles_by_hand(comm):
    if comm.rank == 0:
        comm.Send(pickle.dumps("by hand"), 1)
        comm.send("by mpi4py", 1)
    else:
        assert comm.recv() == "by hand"
        comm.Recv(room := bytearray(100))
        assert pickle.loads(room) == "by mpi4py"
    large = pkl5.Intracomm(comm)
    assert large.sendrecv(np.ones(1 << 16), 1 - comm.rank).all()
    assert len(large.allgather(large.bcast(np.ones(1 << 16)))) == 2


@program()
def refused_arguments(comm):
    if comm.rank == 0:
        with pytest.raises(MPI.Exception):
            comm.Send(np.ones(1), 99)
        with pytest.raises(TypeError):
            comm.Bcast("no buffer")
        with pytest.raises(TypeError):
            comm.send(threading.Lock(), 1)
        with pytest.raises(ValueError, match="expecting 2 items"):
            comm.scatter([1])
    comm.Barrier()


@program()
def half_the_conversation_is_native(comm):
    """Through the C library, which the checker does not see."""
    library, data = ctypes.CDLL(MPI.__file__), np.ones(2)
    handle = ctypes.c_void_p if MPI._sizeof(MPI.Comm) == 8 else ctypes.c_int
    common = ctypes.c_void_p(data.ctypes.data), 2, handle(MPI.DOUBLE.handle), 0, 3, handle(comm.handle)
    if comm.rank == 0:
        comm.Send(data, 1, 3)
        comm.Recv(data, 1, 3)
    else:
        library.MPI_Recv(*common, ctypes.create_string_buffer(64))
        library.MPI_Send(*common)


@program(ranks=3)
def two_groups(comm):
    side = comm.Split(comm.rank > 0)
    between = side.Create_intercomm(0, comm, 0 if comm.rank else 1)
    between.Bcast(np.zeros(2), root=0 if comm.rank else MPI.ROOT)
    between.Allgather(np.ones(1 if comm.rank else 3), np.zeros(3 if comm.rank else 2))
    between.send(1, 0) if comm.rank else [between.recv() for _ in range(2)]
    assert between.Merge(comm.rank > 0).allreduce(1) == 3


@program()
def threads_with_communicators_of_their_own(comm):
    def talk(own):
        for step in range(50):
            assert own.Dup().sendrecv(step, 1 - own.rank) == step if step < 2 else own.allreduce(1) == 2

    owns = [comm.Dup(), comm.Dup()]
    for own in owns:
        # mpi4py holds the GIL while a communicator's first pickled reduction waits for the other ranks.
        own.allreduce(1)
    threads = [threading.Thread(target=talk, args=(own,)) for own in owns]
    for thread in threads[:: -1 if comm.rank else 1]:
        thread.start()
    for thread in threads:
        thread.join()


@program()
def segments_over_the_communicator(comm):
    with tb.Group.from_mpi(comm) as group, group.add_segment(1, 4) as segment:
        assert segment.exchange(np.full(4, group.rank, np.float32))[2][0] == 0.5
