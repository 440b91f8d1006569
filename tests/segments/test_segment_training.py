"""Weights, lists, short floats and other libraries' arrays."""

import ctypes
import functools

import ml_dtypes
import numpy as np
import pytest
from segment_ranks import error_of, on_each, segments_of, send

import tensorbaton as tb
from tensorbaton import _dlpack


class Foreign:
    """Offers DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class ForeignBfloat(Foreign):
    def __init__(self, array):
        super().__init__(bits := array.view(np.uint16))
        self.__dlpack__ = functools.partial(self.export, bits)

    def export(self, bits, **options):
        capsule = bits.__dlpack__(**options)
        name = _dlpack._name_of(capsule)
        code = ctypes.c_uint8.from_address(_dlpack._address_in(capsule, name) + _dlpack._CODE_OFFSETS[name])
        assert code.value == 1
        code.value = 4
        return capsule


@pytest.mark.parametrize(
    ("reduce", "weights", "wanted"),
    [
        ("avg_all", (30, 10), [2, 2]),
        ("avg_all", (0.25, 0.25), [3, 3]),
        ("avg_all", (1.5e308, 0.5e308), [2, 2]),
        ("avg_all", (3e-320, 1e-320), [2, 2]),
        ("avg_all", (0, 7), [5, 5]),
        ("avg_all", (0, 0), [None, None]),
        ("avg_received", (0, 7), [5, None]),
        ("sum_received", (0, -2), [-10, 0]),
    ],
)
def test_weights_of_one_and_five(reduce, weights, wanted):
    with segments_of(2, 1, reduce=reduce) as segments:
        for segment, value, weight in zip(segments, (1, 5), weights, strict=True):
            send(segment, [value if weight else np.nan], weight=weight)
        results = [segment.reduce() for segment in segments]
    assert [count for count, _, _ in results] == [1, 1]
    assert [None if data is None else data[0] for _, _, data in results] == wanted


def test_a_storing_block_takes_a_weight_and_an_average_no_negative_one():
    with segments_of(2, 1) as [first, second]:
        with pytest.raises(ValueError, match="0 or more"):
            first.store([1], weight=-1)
        with first.storing(weight=3) as buffer:
            buffer[:] = 1
        first.push()
        assert second.exchange([5])[2] == 2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", ml_dtypes.bfloat16])
def test_short_floats_reduce_into_float32_without_a_second_rounding(dtype):
    with segments_of(3, 2, dtype=dtype) as segments:
        outs = np.zeros((3, 2), "float32")
        on_each(range(3), lambda rank: segments[rank].exchange([rank == 0, 1024], outs[rank], 60_000 + rank))
    np.testing.assert_allclose(outs, [[60_000 / 180_003, 1024]] * 3, rtol=1e-6)


def test_lists_may_mix_libraries_shapes_and_dtypes():
    given = [Foreign(np.arange(4.0).reshape(2, 2).T), np.zeros((0, 3)), np.array(7), 8, [9, 10]]
    given.append(ForeignBfloat(np.array([1.5], ml_dtypes.bfloat16)))
    with segments_of(1, 9) as [segment]:
        out = [np.empty((2, 3), "f4"), np.empty((), "f4"), np.empty(4, "f4")[::2]]
        assert segment.exchange(given, out)[2] is out
    assert np.concatenate(out, axis=None).tolist() == [0, 2, 1, 3, 7, 8, 9, 10, 1.5]


@pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="DLPack gives read-only arrays there"
)
def test_out_may_be_anything_with_dlpack():
    plain, short = np.zeros(2, "float32"), np.zeros(2, ml_dtypes.bfloat16)
    with segments_of(1, 4, dtype="bfloat16") as [segment]:
        segment.exchange([1, 2, 3, 4], [Foreign(plain), ForeignBfloat(short)])
    assert [*plain, *short] == [1, 2, 3, 4]


class GivesCopies(Foreign):
    def __array__(self, dtype=None, copy=None):
        return np.zeros(2, "float32")


@pytest.mark.parametrize(
    ("array", "out", "words"),
    [
        ([1, 2], np.zeros(1, "f4"), "out has 1 elements"),
        ([1, 2], [np.zeros(1, "f4"), np.zeros(1)], "float32, not float64"),
        ([1, 2], [np.zeros(1, "f4"), 0.0], "not float"),
        ([1, 2], GivesCopies(np.zeros(2, "f4")), "writable"),
        ([1, 2], np.ma.masked_all(2, "f4"), "mask"),
        ([np.ma.masked_all(2)], None, "mask"),
        ([np.ones(2), np.ones(1)], None, "no room for 3"),
    ],
)
def test_a_refused_exchange_sends_nothing(array, out, words):
    with segments_of(2, 2, sync="none") as [first, second]:
        with pytest.raises((TypeError, ValueError), match=words):
            first.exchange(array, out)
        assert second.reduce() == (0, 0, None)


def test_a_store_replaces_an_unpushed_one_only_if_nothing_is_lost():
    with segments_of(1, 4) as [segment]:
        segment.store([1, 2])
        with pytest.raises(ValueError, match=r"\[1:3\] would drop the one to \[0:2\]"):
            segment.store([3, 4], offset=1)
        segment.store([5, 6, 7])
        assert segment.reduce()[2].tolist() == [5, 6, 7]
        segment.store([8], offset=3)
        assert segment.reduce()[1] == 3


@pytest.mark.parametrize("waits_in", ["reduce", "store"])
def test_closing_under_a_waiting_rank_is_an_error_on_both(waits_in):
    with segments_of(2, 1) as [first, second]:
        send(second, [1])
        wait = second.reduce if waits_in == "reduce" else lambda: second.store([2])
        closer, waiter = on_each([first.close, wait], error_of)
    assert "while rank 1 was waiting for it" in str(closer)
    assert (type(waiter), waiter.rank) == (tb.PeerLost, 0)
    assert "rank 0 is closing" in str(waiter)


def test_a_close_that_timed_out_strands_nobody():
    with segments_of(2, 1) as [first, second]:
        with pytest.raises(TimeoutError):
            first.close(timeout=0)
        with pytest.raises(TimeoutError):
            second.reduce(timeout=0)
        send(first, [4])
        assert second.reduce()[2] == 4
