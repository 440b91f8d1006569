"""Ranks that disagree about a collective."""

import numpy as np
from mpi4py import MPI

from . import program


@program("differ in which collective", "comm.Bcast(", "comm.Reduce(", sticks=True)
def broadcast_meets_reduce(comm, wrong):
    data = np.ones(4)
    if wrong and comm.rank == 1:
        comm.Reduce(data, None, root=0)
    else:
        comm.Bcast(data, root=0)


@program("order of their collectives", "comm.bcast(", "comm.gather(")
def swapped_pickle_collectives(comm, wrong):
    if wrong and comm.rank == 1:
        comm.gather(1, root=0)
        comm.bcast(None, root=0)
    else:
        comm.bcast("x", root=0)
        comm.gather(1, root=0)


@program("differ in which collective", "comm.Ibarrier(", "comm.Barrier(", sticks=True)
def blocking_meets_nonblocking(comm, wrong):
    if wrong and comm.rank == 0:
        comm.Barrier()
    else:
        comm.Ibarrier().Wait()


@program("differ in which collective", "comm.bcast(", "comm.Bcast(", sticks=True)
def pickle_meets_buffer(comm, wrong):
    if wrong and comm.rank == 0:
        comm.bcast(3)
    else:
        comm.Bcast(np.zeros(1, np.int32))


@program("order of their collectives", "comm.Iallreduce(", sticks=True)
def swapped_nonblocking_collectives(comm, wrong):
    total, word = np.zeros(2), np.zeros(2)
    starts = [lambda: comm.Iallreduce(np.ones(2), total), lambda: comm.Ibcast(word)]
    MPI.Request.Waitall([start() for start in starts[:: -1 if wrong and comm.rank else 1]])


@program("differ in the root", "root=0", "root=1")
def everyone_is_root(comm, wrong):
    comm.Bcast(np.zeros(3), root=comm.rank if wrong else 1)


@program("differ in the root", "ranks 0, 1", ranks=3, sticks=True)
def one_gathers_to_itself(comm, wrong):
    comm.gather(comm.rank, root=2 if wrong and comm.rank == 2 else 0)


@program("differ in the reduction", "op=SUM", "op=MAX")
def sum_meets_max(comm, wrong):
    comm.Allreduce(MPI.IN_PLACE, np.ones(3), op=MPI.MAX if wrong and comm.rank else MPI.SUM)


@program("differ in the reduction", "op=MIN")
def pickled_min_meets_max(comm, wrong):
    comm.allreduce(comm.rank, op=min if wrong and comm.rank else max)


@program("differ in the reduction", "comm.Iscan(")
def nonblocking_scan_with_another_reduction(comm, wrong):
    comm.Iscan(np.ones(2), np.zeros(2), MPI.PROD if wrong and comm.rank else MPI.SUM).Wait()


@program("differ in the reduction", "one of the program's")
def own_reduction_on_one_rank(comm, wrong):
    op = MPI.Op.Create(lambda given, kept, datatype: None, commute=True)
    comm.Reduce(np.ones(2), np.zeros(2), MPI.SUM if wrong and comm.rank else op)
    op.Free()


@program("differ in the dtype", "4 x float64", "4 x int64")
def integers_meet_floats(comm, wrong):
    comm.Allreduce(MPI.IN_PLACE, np.ones(4, np.int64 if wrong and comm.rank else np.float64))


@program("differ in the dtype", "4 x float32")
def equal_bytes_of_another_type(comm, wrong):
    comm.Bcast(np.ones(4, np.float32) if wrong and comm.rank else np.ones(2))


@program("differ in the dtype", "datatype of 12 bytes (float64, int32)")
def structures_in_another_order(comm, wrong):
    fields = ([1, 1], [0, 8], [MPI.INT, MPI.DOUBLE][:: -1 if wrong and comm.rank else 1])
    datatype = MPI.Datatype.Create_struct(*fields).Commit()
    comm.Bcast([bytearray(16), 1, datatype])
    datatype.Free()


@program("differ in the count", "3 x float64", "5 x float64")
def broadcast_into_a_longer_buffer(comm, wrong):
    comm.Bcast(np.zeros(5 if wrong and comm.rank else 3))


@program("differ in the count", sticks=True)
def reduction_of_unequal_lengths(comm, wrong):
    comm.Allreduce(MPI.IN_PLACE, np.zeros(4 + (wrong and comm.rank)))


@program("differ in the count", "receives [1 x int32, 2 x int32, 4 x int32]", ranks=3)
def gatherv_with_a_wrong_count(comm, wrong):
    counts = [1, 2, 3 + wrong]
    comm.Gatherv(np.ones(comm.rank + 1, np.int32), [np.zeros(sum(counts), np.int32), counts])


@program("differ in the count", "comm.Scatter(")
def scatter_into_too_much_room(comm, wrong):
    comm.Scatter(np.ones(4) if comm.rank == 0 else None, np.zeros(2 + (wrong and comm.rank)))


@program("differ in the count", "comm.Alltoallv(", sticks=True)
def alltoallv_without_the_transpose(comm, wrong):
    table = np.array([[1, 2], [3, 4]])
    sent, received = table[comm.rank], (table if wrong else table.T)[comm.rank]
    comm.Alltoallv([np.ones(sent.sum()), sent], [np.zeros(received.sum()), received])


@program("differ in the dtype", "comm.Allgather(")
def allgather_into_another_type(comm, wrong):
    comm.Allgather(np.ones(2, np.int32), np.zeros(4, np.float32 if wrong else np.int32))


@program("differ in the count", "Neighbor_allgather(", sticks=True)
def neighbours_of_unequal_lengths(comm, wrong):
    line, length = comm.Create_cart([2]), 2 + (wrong and comm.rank)
    line.Neighbor_allgather(np.ones(length), np.zeros(2 * length))


@program("the shape of the new communicator", "periods=[True]")
def grids_that_differ(comm, wrong):
    comm.Create_cart([2], periods=[bool(wrong and comm.rank)]).Free()


@program("rank 1 skipped a collective", "comm.bcast(", "has finished the test")
def broadcast_that_nobody_hears(comm, wrong):
    if comm.rank == 0 or not wrong:
        comm.bcast("news")


@program("rank 2 skipped a collective", "ranks 0, 1", ranks=3, sticks=True)
def early_return(comm, wrong):
    if wrong and comm.rank == 2:
        return
    comm.Barrier()


@program("rank 0 skipped a collective", "collective 4 on comm", sticks=True)
def one_more_round(comm, wrong):
    for _ in range(3 + (wrong and comm.rank)):
        comm.allreduce(1)


@program("skipped a collective", "comm.Iallreduce(", sticks=True)
def polling_for_a_collective_that_one_skips(comm, wrong):
    if comm.rank == 0 or not wrong:
        request = comm.Iallreduce(MPI.IN_PLACE, np.ones(1))
        while not request.Test():
            pass


@program("skipped a collective", "comm.Split(", sticks=True)
def only_members_split(comm, wrong):
    if comm.rank == 0 or not wrong:
        comm.Split(MPI.UNDEFINED if comm.rank else 0)


@program("differ in the reduction", "comm.Split().Allreduce(", "rank 2", ranks=3)
def mismatch_in_a_subgroup(comm, wrong):
    part = comm.Split(comm.rank % 2, -comm.rank)
    part.Allreduce(MPI.IN_PLACE, np.ones(1), MPI.MAX if wrong and comm.rank == 2 else MPI.SUM)
    part.Free()


@program("differ in the root", "comm.Create_cart().Sub().Bcast(")
def mismatch_in_a_row_of_a_grid(comm, wrong):
    row = comm.Create_cart([1, 2]).Sub([False, True])
    row.Bcast(np.zeros(1), root=row.rank if wrong else 0)


@program("differ in the dtype", "comm.Idup().Bcast(")
def mismatch_on_a_nonblocking_duplicate(comm, wrong):
    copy, request = comm.Idup()
    request.Wait()
    copy.Bcast(np.zeros(1, np.uint32 if wrong and comm.rank else np.int32))


@program("differ in the reduction", "COMM_WORLD.allreduce(", ranks=3)
def mismatch_on_a_default_argument(comm, wrong, world=MPI.COMM_WORLD):
    world.allreduce(1, MPI.PROD if wrong and world.rank == 1 else MPI.SUM)
