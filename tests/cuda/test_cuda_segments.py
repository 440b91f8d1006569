"""Segments on the stand-in. What any implementation must do on a GPU is in the suite; see test_cuda_suite.py."""

import contextlib
import subprocess
import sys
import uuid

import ml_dtypes
import numpy as np
import pytest

import stand_in
import tensorbaton as tb
from segments.segment_ranks import groups_of, on_each, segments_of, send
from tensorbaton._segments.gpu_memory import GpuBuffers
from tensorbaton._segments.plan import Plan


def other_stream(cupy):
    return cupy.cuda.Stream(non_blocking=True)


def test_a_store_has_finished_before_it_is_pushed(cupy, foreign):
    with segments_of(2, 2, device="cuda", reduce="sum_received") as [first, second]:
        with other_stream(cupy):
            send(first, foreign([1, 2]), weight=2)
        assert second.reduce()[2].get().tolist() == [2, 4]


def test_a_storing_block_has_finished_before_it_is_pushed(cupy):
    with segments_of(2, 2, device="cuda") as [first, second]:
        with first.storing() as buffer, other_stream(cupy):
            buffer.fill(5)
        first.push()
        assert second.reduce()[2].get().tolist() == [5, 5]


def test_a_reduce_has_finished_before_it_is_acknowledged(cupy):
    with segments_of(2, 1, device="cuda") as [first, second]:
        send(first, [1])
        with other_stream(cupy) as stream:
            data = second.reduce()[2]
        send(first, [2])
        assert data.get(stream) == 1


@pytest.mark.parametrize(("ranks", "dtype", "launches"), [(3, "float32", 1), (18, "float64", 2)])
def test_one_kernel_gives_the_bits_that_the_cpu_does(cupy, counts, ranks, dtype, launches):
    data = np.random.default_rng(0).random((ranks, 300)).astype(dtype)
    with segments_of(ranks, 300, dtype=dtype, device="cuda", topology="parameter_server") as segments:
        for segment, row in zip(segments, data, strict=True):
            send(segment, row)
        spaced = cupy.zeros(600, dtype)
        counts.clear()
        segments[0].reduce(out=spaced[::-2])
        assert (counts["launches"], counts["downloads"], counts["uploads"]) == (launches, 0, 0)
        assert (spaced.get()[::-2] == sum(data) / ranks).all()
        assert not spaced.get()[::2].any()


@pytest.mark.parametrize(
    ("ranks", "dtype", "result", "reduce"),
    [
        (3, "float32", "float32", "avg_all"),
        (3, "float64", "float64", "sum_received"),
        (3, "float16", "float16", "avg_all"),
        (3, "bfloat16", "float32", "avg_received"),
        (19, "bfloat16", "bfloat16", "avg_all"),
    ],
)
def test_weights_lists_and_short_floats_give_the_bits_that_the_cpu_does(cupy, ranks, dtype, result, reduce):
    data = np.random.default_rng(0).normal(size=(ranks, 3000)).astype("float32")
    data[1] = np.nan  # that rank abstains
    weights, result = [0.3, 0, *range(2, ranks)], np.dtype(getattr(ml_dtypes, result, result))

    def outcome(device, library, settle):
        def exchange(rank):
            arrays = [library.asarray(data[rank, :6].reshape(2, 3)), data[rank, 6:]]
            out = [library.empty((5, 2), result), np.empty(10, result), library.empty(2980, result)]
            segments[rank].exchange(arrays, out, weights[rank])
            return b"".join(settle(each).tobytes() for each in out)

        with segments_of(ranks, 3000, dtype=dtype, reduce=reduce, device=device) as segments:
            return on_each(range(ranks), exchange)

    assert outcome("cuda", cupy, cupy.asnumpy) == outcome("cpu", np, np.asarray)


def test_arrays_of_either_side_are_taken_or_refused(cupy, foreign):
    with segments_of(1, 4, device="cuda") as [gpu], segments_of(1, 4) as [cpu]:
        for segment in (gpu, cpu):
            segment.store(foreign([[1.0, 2.0], [3.0, 4.0]]))
            assert segment.reduce(out=np.empty((2, 2), "float32"))[2].tolist() == [[1, 2], [3, 4]]
        out = foreign(np.zeros((2, 2), "float32"))
        assert gpu.reduce(out=out)[2] is out
        assert out.array.get().tolist() == [[1, 2], [3, 4]]
        with pytest.raises(TypeError, match="out is on a GPU"):
            cpu.reduce(out=out.array)
        with cupy.cuda.Device(1), pytest.raises(ValueError, match="out is on cuda:1"):
            gpu.reduce(out=cupy.empty(4, "float32"))


def test_memory_is_kept_for_a_reader_and_freed_with_it(cupy):
    with groups_of(2) as groups:
        first, second = on_each(groups, lambda group: group.add_segment(0, 1, device="cuda"))
        send(first, [7])
        with contextlib.suppress(KeyError), first:
            raise KeyError
        assert len(cupy.cuda.runtime._allocated) == 2
        assert second.reduce()[2].get() == 7
        second.close()
        on_each(groups, lambda group: group.add_segment(0, 1, device="cuda").close())
        assert not cupy.cuda.runtime._allocated


def test_a_message_crosses_hosts_through_pinned_memory(cupy, counts):
    plan = Plan(0, 2, 0, 3, "float32", "all", "avg_all", "notify_ack", tb.Device("cuda"))
    own, mirror = GpuBuffers.shared(plan, 1), GpuBuffers.private(plan, 1)
    own.slots[0].fill(4)
    cupy.cuda.Device().synchronize()
    sent, received = own.outgoing(0, 2), mirror.incoming(0, 2)
    assert cupy._machine.block_at(sent.ctypes.data).device is None
    received[...] = sent
    mirror.arrived(0, received)
    assert mirror.slots[0][:2].get().tolist() == [4, 4]
    assert (counts["uploads"], counts["pageable uploads"]) == (1, 0)


def average(group):
    with group.add_segment(0, 2) as segment:
        send(segment, [group.rank] * 2)
        return segment.name, str(segment.device), segment.reduce(np.empty(2, "float32"))[2].tolist()


def test_launch_spawns_once_cuda_is_in_use_and_passes_the_scopes_on(cupy):
    cupy.zeros(1)
    with tb.name_scope("job"), tb.device_scope("cuda:1"):
        assert tb.launch(average, 2) == [("job/segment", "cuda:1", [0.5, 0.5])] * 2


SENDER = """
import os, sys, tensorbaton as tb
group = tb.Group.join(sys.argv[1], 1, 2)
segment = group.add_segment(0, 1, sync=sys.argv[2], device="cuda")
segment.store([7])
segment.push()
group.barrier()
exec(sys.argv[3])
"""


@contextlib.contextmanager
def after_a_push(sync, ending):
    name = uuid.uuid4().hex
    command = [sys.executable, "-c", SENDER, name, sync, ending]
    with (
        subprocess.Popen(command, env=stand_in.environment(), stdin=-1, stdout=-1) as sender,
        tb.Group.join(name, 0, 2, 60) as group,
    ):
        segment = group.add_segment(0, 1, sync=sync, device="cuda")
        group.barrier()
        yield sender, segment


def test_a_gpu_that_cannot_reach_a_senders_is_refused_when_the_segment_is_added(cupy):
    cupy._machine.peer_access = False
    name = uuid.uuid4().hex
    command = [sys.executable, "-c", SENDER, name, "notify_ack", "pass"]
    with (
        subprocess.Popen(command, env=stand_in.environment(), stderr=subprocess.DEVNULL),
        tb.Group.join(name, 0, 2, 60) as group,
        pytest.raises(RuntimeError, match=r"cannot be opened on cuda:1.*peer access"),
    ):
        group.add_segment(0, 1, device="cuda:1")


def test_a_round_reads_nothing_from_proc(cupy, monkeypatch):
    with segments_of(2, 1, device="cuda") as segments:
        with monkeypatch.context() as patch:
            patch.delattr("tensorbaton._process_tags.process_tag")
            for value, segment in enumerate(segments):
                send(segment, [value])
            results = [segment.reduce()[2].get() for segment in segments]
        assert results == [0.5, 0.5]


@pytest.mark.parametrize("ending", ["group.close(); os._exit(0)", "pass"])
def test_a_rank_that_ends_well_waits_for_its_reader(cupy, ending):
    with after_a_push("notify_ack", ending) as (sender, segment):
        with contextlib.suppress(subprocess.TimeoutExpired):
            sender.wait(0.7)
        assert sender.poll() is None
        assert segment.reduce()[2].get() == 7
        assert sender.wait(60) == 0


def test_a_rank_that_has_left_keeps_its_memory_for_another_process(cupy):
    ending = "segment.__exit__(KeyError); del segment; import gc; gc.collect(); print(flush=True); input()"
    with after_a_push("notify_ack", ending) as (sender, segment):
        sender.stdout.readline()
        assert segment.reduce()[2].get() == 7
        segment.__exit__(KeyError)
        sender.communicate(b"\n", 60)


def test_the_message_of_an_ended_rank_is_never_read(cupy):
    with after_a_push("notify_ack", "os._exit(1)") as (sender, segment):
        sender.wait(60)
        with pytest.raises(tb.PeerLost, match="rank 1 has died"):
            segment.reduce()


def test_a_rank_that_is_killed_during_a_reduce_is_left_out_of_it(cupy):
    with after_a_push("none", "import signal; signal.pause()") as (sender, segment):
        segment.store([1])
        cupy.cuda.get_current_stream().launch_host_func(lambda _: (sender.kill(), sender.wait()), None)
        count, _, data = segment.reduce()
        assert (count, data.get()) == (0, 1)
