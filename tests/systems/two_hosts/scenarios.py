"""What the ranks do in each test: `scenarios.py NAME FOLDER`, on two hosts.

A busy rank makes no call of ours or of MPI. It learns when to stop from a file that the other rank makes.
"""

import sys
import threading
from pathlib import Path

import numpy as np
from mpi4py import MPI

import tensorbaton as tb
from tensorbaton._deadline import Deadline

LARGE = 8_388_700
ROUNDS = 3


def until(condition):
    deadline = Deadline(120)
    while not condition():
        assert not deadline.expired()


def raised(kind, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind as error:
        return str(error)
    raise AssertionError(f"{function} did not raise {kind}")


def data_of(rank, round_, size):
    return np.random.default_rng([rank, round_]).random(size, "f4")


def large_rounds(group, folder):
    with group.add_segment(0, LARGE) as segment:
        for round_ in range(ROUNDS):
            segment.store(data_of(group.rank, round_, LARGE))
            segment.push()
            expected = sum(data_of(rank, round_, LARGE) for rank in range(group.size)) / group.size
            assert np.array_equal(segment.reduce()[2], expected)


def within_hosts(group, folder):
    with group.add_segment(0, LARGE, topology=[group.rank ^ 1], reduce="sum_received") as segment:
        segment.store(data_of(group.rank, 0, LARGE))
        segment.push()
        assert np.array_equal(segment.reduce()[2], data_of(group.rank ^ 1, 0, LARGE))


def every_sync_mode(group, folder):
    for sync in ("none", "notify", "notify_ack"):
        for topology in ("all", "ring", "parameter_server"):
            with group.add_segment(0, 5000, "float64", topology, "sum_received", sync) as segment:
                senders = segment.info.receive_from
                for round_ in range(6):
                    segment.store(data_of(group.rank, round_, 4000), offset=round_)
                    segment.push()
                    if sync == "none":
                        group.barrier()
                    count, offset, data = segment.reduce()
                    assert (count, offset) == (len(senders), round_)
                    assert np.allclose(data, sum(data_of(rank, round_, 4000) for rank in senders))
                    if sync == "none":
                        group.barrier()


def busy_sender(group, folder):
    with group.add_segment(0, LARGE, topology={0: [1]}, sync="none") as segment:
        if group.rank == 0:
            for version in range(1, 6):  # the last is still unsent when the pushing ends
                segment.store(np.full(LARGE, version, "f4"))
                segment.push()
            until((folder / "delivered").exists)
        else:
            out = np.zeros(LARGE, "f4")
            until(lambda: segment.reduce(out)[0] and out[0] == 5)
            assert np.all(out == 5)
            (folder / "delivered").touch()


def busy_receiver(group, folder):
    with group.add_segment(0, LARGE, topology={0: [1]}, sync="none") as segment:
        if group.rank == 0:
            for version in range(1, 11):
                segment.store(np.full(LARGE, version, "f4"))
                assert segment.push() == 4 * LARGE
            group.close()  # returns once the last message is on the other host
            (folder / "pushed").touch()
        else:
            until((folder / "pushed").exists)
            count, _, data = segment.reduce()
            assert count == 1
            assert np.all(data == 10)


def never_torn(group, folder):
    size, last, seen = 300_000, 300, 0
    with group.add_segment(0, size, reduce="sum_received", sync="none") as segment:
        for version in range(1, last + 1):
            segment.store(np.full(size, version, "f4"))
            segment.push()
            if version == last:
                group.barrier()
            count, _, data = segment.reduce()
            if count:
                assert seen < data.min() == data.max()
                seen = data[0]
        assert seen == last


def faults(group, folder):
    assert "disagree on size" in raised(ValueError, group.add_segment, 0, 10 + group.rank)
    segment = group.add_segment(0, LARGE)
    assert f"rank {1 - group.rank} to push" in raised(TimeoutError, segment.reduce, timeout=0.1)
    group.barrier()
    if group.rank == 1:
        segment.__exit__(KeyError, KeyError(), None)
    else:
        assert "rank 1 has left" in raised(tb.PeerLost, segment.reduce)
        segment.store(np.ones(LARGE, "f4"))
        segment.push()
        segment.close()
    group.barrier()
    if group.rank == 0:
        assert "rank 1 has left" in raised(tb.PeerLost, group.barrier)


def above_2_gib(group, folder):
    size = 2**29 + 1000
    with group.add_segment(0, size, topology={0: [1]}, reduce="sum_received") as segment:
        marks = np.arange(0, size, 999)
        if group.rank == 0:
            with segment.storing() as buffer:
                buffer[marks] = marks
            assert segment.push() == 4 * size
        else:
            assert np.array_equal(segment.reduce()[2][marks], marks.astype("f4"))


def never_closed(group, folder, finalize=False):
    """The last push of a program that just ends, or shuts MPI down, is still delivered."""
    unclosed = tb.Group.from_mpi()
    segment = unclosed.add_segment(0, LARGE, topology={0: [1]})
    group.close()
    if group.rank == 0:
        segment.store(np.ones(LARGE, "f4"))
        segment.push()
    else:
        assert np.all(segment.reduce()[2] == 1)
    if finalize:
        MPI.Finalize()
    return unclosed


def finalized(group, folder):
    return never_closed(group, folder, finalize=True)


if __name__ == "__main__":
    with tb.Group.from_mpi(timeout=120) as world:
        left_open = globals()[sys.argv[1]](world, Path(sys.argv[2]))
    assert left_open or threading.active_count() == 1
