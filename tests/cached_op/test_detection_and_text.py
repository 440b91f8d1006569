"""What detectors, text networks and mixed-precision graphs need beyond one formula for each operator."""

import numpy as np
import pytest

import tensorbaton as tb
from cached_op.small_graphs import normal, one_node, run_node

# Class, score and corners. Box 1 covers 0.6 of its union with box 0, and with box 2; box 3 lies on box 0.
BOXES = np.array(
    [
        [0, 0.9, 0, 0, 4, 4],
        [0, 0.8, 1, 0, 5, 4],
        [0, 0.7, 2, 0, 6, 4],
        [1, 0.7, 0, 0, 4, 4],
        [0, 0, 8, 8, 9, 9],
    ],
    np.float32,
)
SIZES = {"input_dim": 3, "output_dim": 2}


@pytest.mark.parametrize(
    ("attributes", "kept"),
    [
        ({}, [0, 2]),  # a suppressed box suppresses no other
        ({"id_index": 0}, [0, 2, 3]),
        ({"id_index": 0, "force_suppress": True}, [0, 2]),
        ({"id_index": 0, "background_id": 0}, [3]),
        ({"overlap_thresh": 0.6}, [0, 1, 2]),
        ({"valid_thresh": -1}, [0, 2, 4]),
        ({"valid_thresh": 0.9}, []),
        ({"topk": 2}, [0]),
    ],
    ids=str,
)
def test_suppression_keeps_the_best_boxes_of_each_image_in_order(attributes, kept):
    images = np.stack([BOXES, BOXES[[4, 2, 1, 3, 0]]])
    want = np.vstack([BOXES[kept], np.full((5 - len(kept), 6), -1)])
    for channels_last in (False, True):
        (got,) = run_node("_contrib_box_nms", images, channels_last=channels_last, **attributes)
        np.testing.assert_array_equal(got, [want, want])


def test_suppression_converts_between_centres_and_corners():
    corners, centres = [[0, 1, 1, 2, 5, 4]], [[0, 1, 3, 3, 4, 2]]
    assert run_node("_contrib_box_nms", np.array(corners, float), out_format="center")[0].tolist() == centres
    assert run_node("_contrib_box_nms", np.array(centres, float), in_format="center")[0].tolist() == corners


@pytest.mark.parametrize(
    ("attributes", "want"),
    [
        ({"start": 3}, [0, 1, 2]),
        ({"start": 1, "stop": -1.5, "step": -1, "repeat": 2}, [1, 1, 0, 0, -1, -1]),
        ({"start": 2048, "stop": 2051, "dtype": "float16"}, [2048, 2048, 2050]),
    ],
)
def test_a_range_needs_no_input_and_is_new_on_each_call(attributes, want):
    op = tb.CachedOp(one_node("_arange", inputs=0, **attributes), {})
    op()[0].fill(9)
    assert op()[0].tolist() == want


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_only_indices_may_be_integers(dtype):
    graph, table, words = one_node("Embedding", **SIZES), normal(3, 2), np.array([[2, 0, 1]], dtype)
    np.testing.assert_array_equal(tb.CachedOp(graph, {"op_weight": table})(data=words)[0], table[words])
    with pytest.raises(TypeError, match=f"'op_weight' .* is {dtype}"):
        tb.CachedOp(graph, {"op_weight": table.astype(dtype)})


def test_a_cast_rounds_weights_once_and_inputs_on_each_call(tmp_path):
    graph = tb.Graph()
    halves = [graph.add("amp_cast", graph.add_input(name), dtype="float16") for name in ("data", "a", "b")]
    graph.add("add_n", *halves)
    tb.save_params(tmp_path / "net.params", {"arg:a": np.float32([2049, 1]), "arg:b": np.float16([0.5, 1])})
    op = tb.CachedOp(graph, tmp_path / "net.params")
    assert op(data=[1 + 2**-11, 7e4])[0].tolist() == [2049.5, np.inf]
    assert len(op._program.plan([normal(2)]).steps) == 3  # one cast and two sums


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("_arange", [], {"start": 0}, "no number from 0.0 to 0.0"),
        ("_arange", [], {"start": 4, "step": 0}, "no number"),
        ("_arange", [], {"start": "inf"}, "the limit is 16777216"),
        ("_arange", [], {"start": 4, "infer_range": True}, "infer_range='True' is not supported"),
        ("_arange", [(2,)], {"start": 4}, "expected 0 inputs, not 1"),
        ("Cast", [(2,)], {"dtype": "int32"}, "expected float32, float16"),
        ("amp_multicast", [(2,)], {"num_outputs": 2}, "expected 2 inputs, not 1"),
        ("amp_multicast", [(2,)], {"num_outputs": 1, "cast_narrow": True}, "cast_narrow='True' is not"),
        ("Embedding", [(2,), (4, 2)], SIZES, r"a weight of shape \(3, 2\)"),
        ("Embedding", [(2,), (4, 2)], SIZES | {"input_dim": 2**24 + 1}, "the limit is 16777216"),
        ("batch_dot", [(2, 3, 4), (1, 4, 3)], {}, "equal stacks"),
        ("batch_dot", [(2, 3, 4), (2, 3, 4)], {}, "cannot be multiplied"),
        ("where", [(3,), (2, 3), (2, 3)], {}, r"condition of shape \(2, 3\) or \(2,\)"),
        ("_contrib_box_decode", [(2, 3, 4), (1, 2, 4)], {}, r"anchors of shape \(1, 3, 4\)"),
        ("_contrib_box_nms", [(3, 5)], {}, "at least 6 numbers"),
        ("_contrib_box_nms", [(3, 6)], {"id_index": 1}, "must all differ"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(op, shapes, attributes, message):
    inputs = {f"data{number or ''}": normal(*shape) for number, shape in enumerate(shapes)}
    with pytest.raises(ValueError, match=f"{op}.*{message}"):
        tb.CachedOp(one_node(op, len(shapes), **attributes), {})(**inputs)
