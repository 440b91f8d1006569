import os
import threading
from pathlib import Path

import numpy as np
import pytest
from segment_ranks import groups_of, on_each, segments_of, send

import tensorbaton as tb
from tensorbaton._segments import memory, slices, tuning

SLICED = tuning.SLICE_MIN_BYTES // 4 + 7


def test_notify_keeps_each_round_of_a_rank_that_runs_ahead():
    """In a ring, the last rank can push once for each rank before the first has reduced at all."""
    with segments_of(4, 1, topology="ring", reduce="sum_received", sync="notify") as segments:
        for round_ in range(4):
            for segment in segments[round_:]:
                send(segment, [round_])
            for segment in segments[round_ + 1 :]:
                assert segment.reduce()[2] == round_
        assert [segments[0].reduce()[2].item() for _ in range(4)] == [0, 1, 2, 3]


def test_notify_replaces_an_unread_message_of_the_same_round():
    with segments_of(2, 1, sync="notify") as [first, second]:
        for value in range(50):
            send(first, [value])
        assert second.reduce()[2] == 49
        with pytest.raises(TimeoutError, match="rank 0 to push"):
            second.reduce(timeout=0)


@pytest.mark.parametrize("sync", ["none", "notify"])
def test_every_reader_can_be_stopped_in_a_different_version(sync, monkeypatch):
    with segments_of(4, 2, topology={0: [1, 2, 3]}, sync=sync) as [sender, *readers]:
        results = []

        def meanwhile(*arguments):
            send(sender, [len(readers)] * 2)
            if readers:
                results.append(readers.pop().reduce()[2].tolist())
            else:
                for value in range(100, 120):
                    send(sender, [value] * 2)
            if arguments:
                tb.Segment._combine(sender, *arguments)

        for reader in readers:
            monkeypatch.setattr(reader, "_combine", meanwhile)
        meanwhile()
        assert results == [[1, 1], [2, 2], [3, 3]]


def test_published_slices_are_used_and_missing_ones_computed_to_the_same_bits(monkeypatch):
    computed, combine = [], slices.combine
    monkeypatch.setattr(slices, "combine", lambda *arguments: computed.append(combine(*arguments)))
    with segments_of(3, SLICED) as segments:
        for seed in range(2):
            data = np.random.default_rng(seed).random((3, SLICED), "f4")
            for segment, row in zip(segments, data, strict=True):
                send(segment, row)
            for segment, by_itself in zip(segments, [3, 2, 1], strict=True):
                computed.clear()
                assert np.array_equal(segment.reduce()[2], (data[0] + data[1] + data[2]) / 3)
                assert len(computed) == by_itself


def test_a_rank_whose_own_store_has_moved_on_neither_gives_nor_takes_slices():
    with segments_of(4, SLICED) as segments:
        for segment in segments:
            send(segment, np.full(SLICED, 4))
        for segment in segments[1:]:
            assert np.all(segment.reduce()[2] == 4)
        segments[0].store(np.full(SLICED, 8))
        assert np.all(segments[0].reduce()[2] == 5)


def test_a_timed_out_collective_call_can_be_repeated():
    with groups_of(2) as groups:

        def after_timeouts(call):
            for _ in range(2):
                with pytest.raises(TimeoutError, match="rank 1"):
                    call(0, timeout=0)
            return on_each(range(2), call)

        after_timeouts(lambda rank, timeout=None: groups[rank].barrier(timeout))
        segments = after_timeouts(lambda rank, timeout=None: groups[rank].add_segment(0, 1, timeout=timeout))
        send(segments[0], [3])
        assert segments[1].reduce()[2] == 3
        after_timeouts(lambda rank, timeout=None: segments[rank].close(timeout=timeout))
        with pytest.raises(TimeoutError):
            groups[1].barrier(0)


def test_a_loss_reaches_ranks_that_are_not_its_neighbours():
    with groups_of(3) as groups:
        segments = on_each(groups, lambda group: group.add_segment(0, 1, topology="ring"))
        groups[0].close()
        for segment in segments[1:]:
            with pytest.raises(tb.PeerLost, match="rank 0") as caught:
                segment.reduce()
            assert caught.value.rank == 0


def test_one_thread_may_push_while_another_waits_and_closing_wakes_it():
    with groups_of(2) as groups:
        first, second = on_each(groups, lambda group: group.add_segment(0, 1, reduce="sum_received"))
        echoed = threading.Event()

        def wait_twice():
            assert first.reduce()[2] == 7
            echoed.set()
            with pytest.raises(tb.Closed):
                first.reduce()

        def echo_then_close():
            send(first, [7])
            send(second, second.reduce()[2])
            assert echoed.wait(60)
            groups[0].close()

        on_each([wait_twice, echo_then_close], lambda step: step())


def test_a_store_without_memory_for_another_buffer_loses_nothing(monkeypatch):
    with segments_of(2, 1, sync="none") as [first, second]:
        send(first, [1])
        monkeypatch.setattr(memory, "_available_bytes", lambda: 0)
        with pytest.raises(MemoryError):
            first.store([2])
        assert first.reduce()[2] == second.reduce()[2] == 1


def test_a_segment_costs_a_rank_one_descriptor_and_closing_frees_it_and_the_memory():
    def mappings():
        return Path("/proc/self/maps").read_text().count("tensorbaton-segment")

    with groups_of(3) as groups:
        before = mappings(), len(os.listdir("/proc/self/fd"))
        segments = on_each(groups, lambda group: group.add_segment(0, 1000))
        assert mappings() > before[0]
        assert len(os.listdir("/proc/self/fd")) <= before[1] + len(groups)
        on_each(segments, tb.Segment.close)
        assert mappings() <= before[0]
        assert len(os.listdir("/proc/self/fd")) <= before[1]
