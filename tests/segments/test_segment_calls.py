import dataclasses
import math

import numpy as np
import pytest
from segment_ranks import error_of, groups_of, on_each, segments_of, send

import tensorbaton as tb


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"number": -1}, ValueError, "number must be 0 or more"),
        ({"number": "a"}, TypeError, "number must be an integer"),
        ({"size": 0}, ValueError, "size must be 1 or more"),
        ({"size": 2.0}, TypeError, "size must be an integer"),
        ({"dtype": "int32"}, ValueError, "float32"),
        ({"dtype": ">f4"}, ValueError, "float32"),
        ({"dtype": None}, TypeError, "dtype"),
        ({"topology": "star"}, ValueError, "halton"),
        ({"topology": 3}, TypeError, "send lists"),
        ({"topology": [0.5]}, TypeError, "send lists"),
        ({"topology": [[0], [0]]}, ValueError, "2 send lists"),
        ({"topology": {4: [0]}}, ValueError, "send list for 4"),
        ({"reduce": "max"}, ValueError, "avg_all"),
        ({"sync": "ack"}, ValueError, "notify_ack"),
        ({"timeout": -1}, ValueError, "timeout"),
        ({"size": 2**60}, MemoryError, "available"),
    ],
)
def test_a_refused_segment_changes_nothing(arguments, error, words):
    with groups_of(1) as [group]:
        with pytest.raises(error, match=words):
            group.add_segment(**{"number": 0, "size": 4, **arguments})
        assert group.add_segment(0, 4).info.valid


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"array": np.ones(5)}, ValueError),
        ({"offset": 3}, ValueError),
        ({"offset": -1}, ValueError),
        ({"offset": 1.0}, TypeError),
        ({"array": np.ones(2, complex)}, TypeError),
        ({"array": ["1", "2"]}, TypeError),
        ({"array": None}, TypeError),
        ({"weight": "2"}, TypeError),
        ({"weight": math.nan}, ValueError),
        ({"timeout": "soon"}, TypeError),
    ],
)
def test_a_refused_store_keeps_the_last_one(arguments, error):
    with segments_of(1, 4) as [segment]:
        segment.store([1, 2, 3, 4])
        with pytest.raises(error):
            segment.store(**{"array": np.ones(2), **arguments})
        assert segment.reduce()[2].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "out",
    [
        [0.0] * 4,
        np.zeros(4),
        np.zeros(3, "f4"),
        np.zeros(5, "f4"),
        np.broadcast_to(np.float32(0), 4),
        np.zeros((2, 2), "f4").T,
    ],
)
@pytest.mark.parametrize("sync", ["none", "notify_ack"])
def test_a_refused_out_consumes_nothing(out, sync):
    with segments_of(2, 4, sync=sync) as [first, second]:
        send(first, [1, 2, 3, 4])
        with pytest.raises((TypeError, ValueError), match="out"):
            second.reduce(out)
        assert second.reduce()[2].tolist() == [1, 2, 3, 4]


def test_arrays_of_any_shape_and_stride_are_taken_in_c_order():
    with segments_of(1, 6) as [segment]:
        segment.store(np.arange(6).reshape(2, 3).T, weight=np.int8(2))
        square, strided = np.empty((3, 2), "f4"), np.empty(12, "f4")[::2]
        assert segment.reduce(square)[2] is square
        assert segment.reduce(strided)[2].tolist() == square.ravel().tolist() == [0, 3, 1, 4, 2, 5]


def test_storing_seals_its_buffer_and_an_exception_leaves_no_store():
    with segments_of(2, 4) as [first, second]:
        first.store(np.ones(4))
        with pytest.raises(RuntimeError, match="inside its own storing"), first.storing():
            first.store(np.ones(4))
        assert first.push() == 0
        with first.storing(offset=1, count=2) as buffer:
            buffer[:] = 5, 6
        assert not buffer.flags.writeable
        assert first.push() == 8
        count, offset, data = second.reduce()
        assert (count, offset, data.tolist()) == (1, 1, [5, 6])
    assert buffer.tolist() == [5, 6]  # still mapped


def test_the_round_after_mismatched_ranges_works():
    with segments_of(2, 4) as segments:
        for offset, segment in enumerate(segments):
            send(segment, [1, 2], offset)
        for segment in segments:
            with pytest.raises(ValueError, match=r"rank 0 \[0:2\], rank 1 \[1:3\]"):
                segment.reduce()
        for value, segment in enumerate(segments):
            send(segment, [value])
        assert [segment.reduce()[2].tolist() for segment in segments] == [[0.5], [0.5]]


def test_the_three_ways_to_give_send_lists_agree():
    lists = [[1, 2, 1, 0], [], [3]]
    with groups_of(3) as groups:
        for number, form in enumerate([lambda _: lists, lambda _: {0: lists[0], 2: [0]}, lists.__getitem__]):
            infos = on_each(groups, lambda g, n=number, f=form: g.add_segment(n, 1, topology=f(g.rank)).info)
            assert [info.send_to for info in infos] == [[1, 2], [], [0]]
            assert [info.receive_from for info in infos] == [[2], [0], [0]]
        errors = on_each(groups, lambda g: error_of(g.add_segment, 9, 1, topology=[[g.rank + 1], [], []]))
        assert all("disagree on topology" in str(error) for error in errors)


def test_the_random_topology_is_the_same_on_every_python():
    with segments_of(5, 1, topology="random") as segments:
        assert [segment.info.send_to for segment in segments] == [[1, 3], [3, 4], [1, 3], [1, 2], [0, 1, 3]]


def test_name_and_device_come_from_the_scopes_and_show_in_errors():
    with groups_of(1) as [group], tb.name_scope("layer"):
        with group.add_segment(7, 3, name="weights") as segment:
            open_info = segment.info
        assert (segment.name, segment.device) == ("layer/weights", tb.Device("cpu"))
        assert segment.info == dataclasses.replace(open_info, valid=False)
        with pytest.raises(tb.Closed, match="'layer/weights' on cpu"):
            segment.push()
        with tb.device_scope("cuda:99"), pytest.raises((RuntimeError, ValueError), match="cuda:99"):
            group.add_segment(7, 3)
