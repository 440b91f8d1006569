"""The reference against real MXNet, on detectors, text networks and graphs converted to mixed precision."""

import json

import mxnet as mx
import numpy as np
import pytest
from mxnet import sym
from mxnet.contrib import amp
from mxnet.gluon.model_zoo import vision
from side_by_side import assert_same, compare, load_in_reference, make_inputs, make_weights, run_mxnet

from tensorbaton_conformance import networks

DATA = sym.var("data")
CLASSES = 3
IMAGES = [(1, 3, 12, 12), (3, 3, 12, 12)]


def predictions(name, width):
    """`width` numbers for each of two anchors at each of 36 places."""
    x = sym.Convolution(DATA, name=name, kernel=(2, 2), stride=(2, 2), num_filter=2 * width)
    return x.transpose((0, 2, 3, 1)).reshape((0, -1, width))


def best_boxes(classes, scores, boxes):
    """From (batch, anchor, class) twice and (batch, anchor, 4), to the 20 best rows of each image."""
    boxes = boxes.expand_dims(2).tile((1, 1, CLASSES, 1))
    rows = sym.concat(classes.expand_dims(3), scores.expand_dims(3), boxes, dim=3).reshape((0, -1, 6))
    rows = sym.contrib.box_nms(rows, overlap_thresh=0.45, valid_thresh=0.01, topk=60, id_index=0)
    return sym.Group(list(rows.slice_axis(axis=1, begin=0, end=20).split(num_outputs=6, axis=2)))


def class_numbers(scores):
    return sym.broadcast_add(scores * 0, sym.arange(0, CLASSES).reshape((1, 1, -1)))


def test_a_detector_that_ends_as_yolo_does(tmp_path):
    x = predictions("head", 5 + CLASSES)
    centre, side, found, each = (x.slice_axis(2, *ends) for ends in [(0, 2), (2, 4), (4, 5), (5, None)])
    centre, half = centre.sigmoid() * 8, side.exp() * 2
    scores = sym.broadcast_mul(each.sigmoid(), found.sigmoid())
    boxes = sym.concat(centre - half, centre + half, dim=2)
    compare(best_boxes(class_numbers(scores), scores, boxes), tmp_path, *IMAGES)


def test_a_detector_that_ends_as_ssd_does(tmp_path):
    anchors = sym.arange(72 * 4).sin().reshape((1, 72, 4)) + 3
    boxes = sym.contrib.box_decode(predictions("offsets", 4), anchors, std0=0.1, std1=0.1, std2=0.2, std3=0.2)
    scores = predictions("scores", 1 + CLASSES).softmax().slice_axis(2, 1, None)
    likely = scores > 0.3
    classes = sym.where(likely, class_numbers(scores), -scores.ones_like())
    compare(best_boxes(classes, sym.where(likely, scores, scores.zeros_like()), boxes), tmp_path, *IMAGES)


def embedded():
    return sym.Embedding(DATA, name="words", input_dim=50, output_dim=16)


def text_cnn():
    x, features = embedded().expand_dims(1), []
    for width in (3, 4, 5):
        y = sym.Convolution(x, name=f"conv{width}", kernel=(width, 16), num_filter=8).relu()
        features.append(sym.Pooling(y, kernel=(1, 1), global_pool=True))
    return sym.FullyConnected(sym.Dropout(sym.concat(*features)), name="fc", num_hidden=4).softmax()


def attention():
    x = embedded()
    padding = sym.broadcast_like((DATA == 0).expand_dims(1), scores := sym.batch_dot(x, x, transpose_b=True))
    return sym.batch_dot(sym.where(padding, scores.ones_like() * -1e4, scores / 4).softmax(), x)


@pytest.mark.parametrize("make", [text_cnn, attention])
def test_a_text_network_takes_words_as_floats_or_integers(make, tmp_path):
    symbol = make()
    weights = make_weights(symbol, {"data": (1, 9)})
    op = load_in_reference(symbol, weights, tmp_path)
    for shape in [(1, 9), (4, 30)]:
        words = np.random.default_rng(0).integers(-20, 50, shape).clip(0)
        want = run_mxnet(symbol, weights, {"data": words})
        for dtype in ("float32", "int32", "int64"):
            assert_same(op(data=words.astype(dtype)), want, (shape, dtype))


def computing_in_float32(symbol):
    """MXNet has no float16 products on a CPU. So each cast to float16 is followed by one back."""
    document, nodes, moved = json.loads(symbol.tojson(remove_amp_cast=False)), [], []
    for node in document["nodes"]:
        node["inputs"] = [[moved[source], *rest] for source, *rest in node["inputs"]]
        node.get("attrs", {}).pop("__dtype__", None)
        nodes.append(node)
        if node["op"] == "amp_cast" and node["attrs"]["dtype"] == "float16":
            back = {"name": f"{node['name']}_back", "attrs": {"dtype": "float32"}}
            nodes.append({"op": "amp_cast", "inputs": [[len(nodes) - 1, 0, 0]], **back})
        moved.append(len(nodes) - 1)
    heads = [[moved[source], *rest] for source, *rest in document["heads"]]
    variables = [index for index, node in enumerate(nodes) if node["op"] == "null"]
    whole = {"nodes": nodes, "arg_nodes": variables, "heads": heads, "attrs": document["attrs"]}
    return sym.load_json(json.dumps(whole))


@pytest.mark.parametrize("half_weights", [False, True])
@pytest.mark.parametrize("name", ["resnet18_v1", "squeezenet1.1"])
def test_a_network_converted_to_float16(name, half_weights, tmp_path):
    with mx.name.NameManager():
        plain = vision.get_model(name, prefix="net_")(DATA)
    inputs = make_inputs(shapes := {"data": (2, 3, 224, 224)})
    weights = make_weights(plain, shapes)
    parts = [{key[4:]: array for key, array in weights.items() if key[:3] == kind} for kind in ("arg", "aux")]
    mixed, arguments, states = amp.convert_model(plain, *parts, cast_optional_params=half_weights)
    stored = {f"arg:{k}": v for k, v in arguments.items()} | {f"aux:{k}": v for k, v in states.items()}
    assert any(array.dtype == np.float16 for array in stored.values()) == half_weights
    got = load_in_reference(mixed, stored, tmp_path)(**inputs)
    widened = {key: array.astype("float32") for key, array in stored.items()}
    want = run_mxnet(computing_in_float32(mixed), widened, inputs)
    assert_same(got, want, name)
    assert networks.error(run_mxnet(plain, weights, inputs), want) > networks.TOLERANCE  # the casts show


def test_arithmetic_that_mxnet_does_in_float16_agrees_to_its_precision(tmp_path):
    half = sym.Cast(DATA, dtype="float16")
    symbol = sym.Cast(sym.broadcast_add(half * half, half).tanh().max(axis=2), dtype="float32")
    inputs = make_inputs({"data": IMAGES[1]})
    got = load_in_reference(symbol, {}, tmp_path)(**inputs)
    assert networks.error(got, run_mxnet(symbol, {}, inputs)) <= 4 * np.finfo(np.float16).eps


def test_a_cast_to_bfloat16_rounds_as_mxnet_does(tmp_path):
    symbol = sym.amp_cast(sym.amp_cast(DATA, dtype=amp.amp.bfloat16), dtype="float32")
    inputs = make_inputs({"data": IMAGES[1]})
    got = load_in_reference(symbol, {}, tmp_path)(**inputs)
    np.testing.assert_array_equal(got, run_mxnet(symbol, {}, inputs))
