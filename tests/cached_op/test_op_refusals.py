import pickle
import random
from contextlib import suppress

import numpy as np
import pytest

import tensorbaton as tb
from cached_op.small_graphs import DATA, normal, one_node, run_node, write_nodes
from tensorbaton._mxnet.attributes import REQUIRED
from tensorbaton._mxnet.operators import TABLE

IMAGE, WEIGHT, BIAS = normal(2, 3, 5, 5), normal(4, 3, 3, 3), normal(4)


def classifier(**params):
    graph = one_node("Convolution", kernel=(3, 3), num_filter=4)
    label = graph.add("Reshape", graph.add_input("label"), shape=(-1,))
    graph.add("SoftmaxOutput", "op", label)
    params = {"arg:op_weight": WEIGHT, "op_bias": BIAS, "unused": np.arange(3)} | params
    return tb.CachedOp(graph, {key: value for key, value in params.items() if value is not None}, name="net")


def test_everything_unsupported_is_named_at_once(tmp_path):
    path = write_nodes(
        tmp_path / "g.json",
        DATA,
        ("Warp", "warp1", [0], {}),
        ("Warp", "warp2", [1], {}),
        ("Pooling", "pool", [2], {"kernel": "(2, 2)", "pool_type": "median", "colour": "red"}),
        ("Activation", "act", [3], {}),
        ("Dropout", "drop", [4], {"mode": "always"}),
        ("relu", "two", [5, 5], {}),
        heads=[[6, 0], [0, 1]],
    )
    with pytest.raises(ValueError, match="cannot run") as refusal:
        tb.CachedOp(path, {})
    expected = [
        "Warp at 'warp1', 'warp2': unknown operator",
        "Pooling at 'pool': attribute pool_type='median' is not supported: expected max, avg, sum",
        "Pooling at 'pool': unknown attribute colour='red'",
        "Activation at 'act': attribute act_type is missing",
        'graph.with_attributes("Dropout", mode="training")',
        "relu at 'two': expected 1 inputs (data), not 2",
        "null at 'data': it has no output 1",
    ]
    for line, part in zip(str(refusal.value).splitlines()[1:], expected, strict=True):
        assert part in line


@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel": "3", "stride": "(1, 1)"},
        {"kernel": "(3, 3"},
        {"kernel": "(3, 3.5)"},
        {"kernel": "()"},
        {"stride": "(0, 1)"},
        {"pad": "(-1, 0)"},
        {"num_filter": "None"},
        {"num_group": 3},
        {"no_bias": "yes"},
        {"layout": "NHWC"},
        {"layout": "NCW"},
    ],
    ids=str,
)
def test_bad_attribute_is_refused_when_the_op_is_built(attributes):
    graph = one_node("Convolution", kernel=(3, 3), num_filter=4).with_attributes("op", **attributes)
    with pytest.raises(ValueError, match=f"Convolution at 'op': .*{list(attributes)[-1]}"):
        tb.CachedOp(graph, {})


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"dta": IMAGE}, ValueError, r"no input 'dta' \(did you mean 'data'\?\); input 'data' of node 'op'"),
        ({"data": IMAGE, "op_bias": BIAS}, ValueError, "'op_bias' is a parameter"),
        ({"data": IMAGE[0]}, ValueError, r"node 'op' \(Convolution\): expected data with 4 axes"),
        ({"data": IMAGE.transpose(0, 2, 3, 1)}, ValueError, "node 'op' .*expected data with 3 channels"),
        ({"data": IMAGE[:, :, :2]}, ValueError, "node 'op' .*smaller than the kernel"),
        ({"data": IMAGE[:0]}, ValueError, "'data' of node 'op'.*at least one element"),
        ({"data": IMAGE.astype(np.int32)}, TypeError, "'data' of node 'op'.* is int32: expected float32"),
        ({"data": IMAGE.astype(complex)}, TypeError, "is complex128"),
        ({"data": None}, TypeError, "is object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_call_names_the_node_and_leaves_the_op_working(inputs, error, message):
    op = classifier()
    (want,) = op(data=IMAGE)
    for call in (op, op.submit):
        with pytest.raises(error, match=f"cached op 'net' on cpu: .*{message}"):
            call(**inputs)
    np.testing.assert_array_equal(op(data=IMAGE)[0], want)


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"op_bias": None}, ValueError, r"'op_bias' of node 'op' \(Convolution\) is neither in params nor"),
        ({"op_bias": BIAS[:1]}, ValueError, r"node 'op'.*bias of shape \(4,\).*'op_bias' \(1,\)"),
        ({"arg:op_weight": WEIGHT[:2]}, ValueError, r"node 'op'.*weight of shape \(4, 3, 3, 3\)"),
        ({"op_bias": np.arange(4)}, TypeError, "'op_bias' of node 'op'.* is int64"),
        ({"op_weight": WEIGHT}, ValueError, "given twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights_name_the_node(params, error, message):
    with pytest.raises(error, match=message):
        classifier(**params)(data=IMAGE)


def test_wrong_statistics_after_a_convolution_blame_the_batch_norm():
    graph = one_node("Convolution", kernel=(3, 3), num_filter=4)
    graph.add("BatchNorm", "op", name="bn")
    params = dict.fromkeys(graph.inputs[2:], BIAS) | {"op_weight": WEIGHT, "bn_beta": BIAS[:1]}
    with pytest.raises(ValueError, match=r"node 'bn'.*beta of shape \(4,\)"):
        tb.CachedOp(graph, params)(data=IMAGE)


def test_other_floats_and_layouts_are_converted_and_labels_ignored():
    op, image = classifier(), IMAGE.astype(np.float16)
    assert op.inputs == ["data"]
    (want,) = op(data=image.astype(np.float32))
    reversed_in_memory = np.flip(np.flip(image.astype(np.float32)).copy())
    for form in (image, image.astype(">f8"), np.asfortranarray(image), reversed_in_memory, image.tolist()):
        np.testing.assert_array_equal(op(data=form, label=[0, 1])[0], want)


def test_pooling_from_before_it_rounded_down_gets_its_remedy():
    graph = one_node("Pooling", kernel=(3, 3), stride=(2, 2))
    other = graph.add("Convolution", "data", name="c", kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_filter=4)
    graph.add("Concat", "op", other, name="join")
    params, image = {"c_weight": WEIGHT, "c_bias": BIAS}, normal(1, 3, 8, 8)
    with pytest.raises(
        ValueError, match=r'node .join.*with_attributes\("Pooling", pooling_convention="full"\)'
    ):
        tb.CachedOp(graph, params)(data=image)
    mended = graph.with_attributes("Pooling", pooling_convention="full")
    assert tb.CachedOp(mended, params)(data=image)[0].shape == (1, 7, 4, 4)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("UpSampling", {"scale": 10**6, "sample_type": "nearest"}),
        ("Pad", {"mode": "constant", "pad_width": (0, 0, 0, 0, 10**9, 0, 0, 0)}),
        ("Pooling", {"kernel": (10**9, 1), "pad": (10**9, 0)}),
        ("_contrib_BilinearResize2D", {"height": 10**7}),
        ("_contrib_AdaptiveAvgPooling2D", {"output_size": 10**7}),
        ("SliceChannel", {"num_outputs": 10**9}),
        ("tile", {"reps": (1000,) * 4}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_oversized_results_are_refused(op, attributes):
    with pytest.raises(ValueError, match=f"{op}.*(limit|elements fit)"):
        run_node(op, IMAGE, **attributes)


def test_arrays_that_fit_one_by_one_but_not_together_are_refused():
    graph = one_node("tile", reps=(2**26,))
    with pytest.raises(ValueError, match=r"would need \d+ bytes"):
        tb.CachedOp(graph.with_outputs(["op"] * 64), {})(data=[1.0])


@pytest.mark.parametrize(
    "arguments",
    [(None, {}), (3, {}), (one_node("relu"), [IMAGE]), (one_node("relu"), {0: IMAGE}), ("g", {}, "yes")],
)
def test_wrong_types_of_argument(arguments):
    with pytest.raises(TypeError, match="cached op"):
        tb.CachedOp(*arguments)


def test_pickling_says_what_to_do_instead():
    with pytest.raises(TypeError, match="clone"):
        pickle.dumps(classifier())


def test_fuzzed_attributes_and_shapes_run_or_are_value_errors():
    rng, ran = random.Random(0), set()

    def value(attribute):
        texts = [*attribute.choices, "True", "False", "0.5", "None"]
        texts += [str(rng.randint(-2, 3)), str(rng.randint(1, 2))]
        texts += [str([rng.randint(least, 2) for _ in range(rng.choice([1, 2, 2, 4]))]) for least in (-4, 1)]
        for text in rng.sample(texts, len(texts)):
            with suppress(ValueError, KeyError):
                attribute.parse(text)
                return text
        return "1"

    for operator in (row for row in TABLE if row.inputs):
        name, table = operator.names.split()[0], operator.attributes
        for _ in range(3 + 12 * len(table)):
            chosen = [key for key in table if table[key].default is REQUIRED or rng.random() < 0.4]
            shapes = [[rng.randint(1, 2) for _ in range(rng.choice([1, 2, 4, 4]))] for _ in operator.inputs]
            with suppress(ValueError):
                run_node(
                    name, *(normal(*shape) for shape in shapes), **{key: value(table[key]) for key in chosen}
                )
                ran.add(name)
    assert len(ran) > len(TABLE) * 0.7
