import os
import signal
import threading
import uuid

import numpy as np
import pytest
from segment_ranks import error_of, groups_of, on_each, send

import tensorbaton as tb
from tensorbaton._segments import memory


@pytest.fixture
def name():
    return f"a name/with ünusual parts {uuid.uuid4().hex * 10}"


@pytest.mark.parametrize(
    "arguments",
    [("", 0, 1), (3, 0, 1), ("g", 1, 1), ("g", -1, 2), ("g", 0, 0), ("g", 0.0, 1), ("g", 0, 1, -1)],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises((TypeError, ValueError)):
        tb.Group.join(*arguments)


def test_ranks_that_disagree_on_the_size_are_both_told(name):
    errors = on_each([0, 1], lambda rank: error_of(tb.Group.join, name, rank, 2 + rank, 60))
    assert all("size (rank 0 has 2, rank 1 has 3)" in str(error) for error in errors)


def test_a_rank_cannot_be_taken_twice(name):
    refused = threading.Event()

    def join(rank):
        assert rank == 0 or refused.wait(60)
        error = error_of(lambda: tb.Group.join(name, rank, 2, 60).close())
        refused.set()
        return error

    [error] = filter(None, on_each([0, 0, 1], join))
    assert "already joining as rank 0" in str(error)


def test_a_name_can_be_used_again_at_once(name):
    def rejoin(rank):
        averages = []
        for round_ in range(10):
            with tb.Group.join(name, rank, 3, 60) as group:
                segment = group.add_segment(0, 1)
                send(segment, [round_ + rank])
                averages.append(segment.reduce()[2].item())
        return averages

    assert on_each(range(3), rejoin) == [list(range(1, 11))] * 3


def test_a_rank_that_gave_up_may_try_again(name):
    gave_up = threading.Event()

    def join(rank):
        if rank == 1:
            with pytest.raises(TimeoutError, match="rank 2 to join"):
                tb.Group.join(name, 1, 3, 0.1)
            gave_up.set()
        assert rank == 0 or gave_up.wait(60)
        with tb.Group.join(name, rank, 3, 60) as group:
            group.barrier()
            return group.rank

    assert on_each(range(3), join) == [0, 1, 2]


def test_a_socket_of_another_user_is_not_a_rank(name, monkeypatch):
    """Both ranks take themselves for another user than the kernel says the other is."""
    other_user = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other_user)
    errors = on_each([0, 1], lambda rank: error_of(tb.Group.join, name, rank, 2, 0.3))
    assert [type(error) for error in errors] == [TimeoutError] * 2


def test_all_ranks_learn_that_one_is_out_of_memory(monkeypatch):
    short, available = threading.local(), memory._available_bytes
    monkeypatch.setattr(memory, "_available_bytes", lambda: 0 if short.of_memory else available())

    def add(group):
        short.of_memory = group.rank == 1
        with pytest.raises(MemoryError, match="rank 1 cannot allocate"):
            group.add_segment(0, 10)
        short.of_memory = False
        return group.add_segment(0, 10).info.valid

    with groups_of(2) as groups:
        assert on_each(groups, add) == [True, True]


def test_a_forked_child_cannot_use_the_group_or_disturb_it():
    def rank(group):
        segment = group.add_segment(0, 1)
        if (child := os.fork()) == 0:
            refused = isinstance(error_of(segment.store, [9]), tb.Closed)
            segment.close()
            group.close()
            os._exit(refused)
        refused = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        group.barrier()
        send(segment, [group.rank])
        return refused, segment.reduce()[2].item()

    assert tb.launch(rank, 2) == [(1, 0.5)] * 2


def test_a_forked_child_does_not_hide_its_parents_death(tmp_path):
    read_end, write_end = os.pipe()

    def rank(group):
        segment = group.add_segment(0, 1)
        if group.rank == 0:
            (tmp_path / "seen").write_text(repr(error_of(segment.reduce, np.empty(1, "f4"))))
        elif os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        else:
            os.close(write_end)
            os.read(read_end, 1)
            os._exit(0)

    with open(read_end), open(write_end, "w"), pytest.raises(tb.PeerLost, match=r"rank 1 .* signal 9"):
        tb.launch(rank, 2)
    assert "rank 1 has died" in (tmp_path / "seen").read_text()
