import json
import random

import numpy as np
import pytest

import tensorbaton as tb
from cached_op.small_graphs import DATA, assert_close, normal, write_nodes
from tensorbaton._mxnet import symbol_file

IMAGE = normal(2, 3, 6, 6)
PARAMS = {"conv_weight": normal(4, 3, 3, 3), "bn_moving_var": normal(4) ** 2} | {
    f"bn_{role}": normal(4, seed=role) for role in ("gamma", "beta", "moving_mean")
}


@pytest.fixture
def path(tmp_path):
    graph = tb.Graph()
    x = graph.add(
        "Convolution", graph.add_input("data"), name="conv", kernel=(3, 3), num_filter=4, no_bias=True
    )
    x = graph.add("BatchNorm", x, name="bn", fix_gamma=False)
    x = graph.add("Pooling", graph.add("elemwise_add", x, x), kernel=(2, 2), stride=(2, 2), pool_type="avg")
    x = graph.add("Concat", graph.add("SliceChannel", x, num_outputs=2), dim=2)
    graph.add("SoftmaxOutput", graph.add("Reshape", x, shape=(0, -3, 0)), name="prob")
    graph.save(tmp_path / "net-symbol.json")
    return tmp_path / "net-symbol.json"


def output(path):
    return tb.CachedOp(path, PARAMS)(data=IMAGE)[0]


def as_version_0_8(document):
    del document["attrs"]
    for node in document["nodes"]:
        node["op"] = {"elemwise_add": "_Plus", "SoftmaxOutput": "Softmax"}.get(node["op"], node["op"])
        node |= {"param": node.pop("attrs"), "backward_source_id": -1}
        node["attr"] = {"ctx_group": "stage1", "weight_lr_mult": "1.2"}
        node["inputs"] = [entry[:2] for entry in node["inputs"][:3]]


def as_version_0_9(document):
    for node in document["nodes"]:
        node["attr"] = node.pop("attrs") | {"__init__": "zeros"}


def with_consumers_first(document):
    document["nodes"].reverse()
    for entry in [*document["heads"], *(entry for node in document["nodes"] for entry in node["inputs"])]:
        entry[0] = len(document["nodes"]) - 1 - entry[0]


def with_one_operator_name(document):
    for node in document["nodes"]:
        if node["op"] != "null":
            node["name"] = "prob"


@pytest.mark.parametrize(
    "rewrite", [as_version_0_8, as_version_0_9, with_consumers_first, with_one_operator_name]
)
def test_dialects_give_the_same_graph(path, rewrite):
    want, inputs, document = output(path), tb.Graph.load(path).inputs, json.loads(path.read_text())
    rewrite(document)
    path.write_text(json.dumps(document))
    for _ in range(2):
        graph = tb.Graph.load(path)
        assert (graph.inputs, graph.outputs) == (inputs, ["prob_output"])
        np.testing.assert_array_equal(output(path), want)
        graph.save(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_and_crlf(path, encoding):
    want = output(path)
    path.write_text(path.read_text(), encoding, newline="\r\n")
    np.testing.assert_array_equal(output(path), want)


@pytest.mark.parametrize(
    "attributes",
    [{"kernel": text} for text in ("(3,3)", "(3, 3, )", "[3,3]", "(3L, 3L)", " (3 , 3) ")]
    + [{"no_bias": text} for text in ("true", "TRUE", "1")]
    + [
        {
            "stride": "()",
            "pad": "[]",
            "dilate": "None",
            "layout": "None",
            "cudnn_tune": "off",
            "workspace": "256",
        }
    ],
    ids=str,
)
def test_spellings_of_attributes(path, attributes):
    np.testing.assert_array_equal(
        output(tb.Graph.load(path).with_attributes("conv", **attributes)), output(path)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "offset 0"),
        (b'{"nodes": [{"op": "nu', "cut off.*offset 18"),
        (b"\x12\x01\x00\x00\x00\x00\x00\x00\xc9\xfa\x93\xf9", "not a symbol file"),
        (b"[" * 200_000, "not a symbol file"),
        (b'{"name": "package"}', "no list of 'nodes'"),
        (b'{"nodes": [], "heads": []}', "no output"),
        (b'{"nodes": [{"op": "null"}]}', "node 0 needs"),
        (
            b'{"nodes": [{"op": "relu", "name": "r", "inputs": [[1, 0]]}]}',
            r"node 0 \('r'\) refers to.*node 1",
        ),
        (b'{"nodes": [{"op": "relu", "name": "r", "inputs": [[-1, 0]]}]}', "refers to"),
        (b'{"nodes": [{"op": "relu", "name": "r", "inputs": [[0.0, 0]]}]}', "in place of"),
        (b'{"nodes": [{"op": "null", "name": "v", "inputs": [[0, 0]]}]}', "is a variable"),
        (b'{"nodes": [{"op": "relu", "name": "r", "attrs": {"a": 1}}]}', "names to strings"),
        (b'{"nodes": [' + b"0," * symbol_file.MAX_NODES + b"0]}", "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_or_damaged_file(path, text, message):
    path.write_bytes(text)
    with pytest.raises(tb.FormatError, match=rf"net-symbol\.json: .*{message}"):
        tb.Graph.load(path)


def test_oversized_file(path):
    with path.open("ab") as file:
        file.truncate(2**36)
    with pytest.raises(tb.FormatError, match="at most"):
        tb.Graph.load(path)


def test_cycle_names_a_node_on_it(path):
    write_nodes(path, DATA, ("_add", "loop", [0, 2], {}), ("relu", "back", [1], {}), ("relu", "out", [1], {}))
    with pytest.raises(tb.FormatError, match=r"cycle: node 'loop'"):
        tb.Graph.load(path)


def test_ten_thousand_nodes_deep_with_two_paths_through_each(path):
    chain = (("_maximum", f"n{index}", [index, index], {}) for index in range(10_000))
    assert_close(output(write_nodes(path, DATA, *chain)), IMAGE)


def test_fuzzed_files_run_or_are_refused(path):
    rng, original = random.Random(0), path.read_text()
    words = [
        "",
        "0",
        "-1",
        "2",
        "(0, 0)",
        "(2,)",
        "(9, 9)",
        "(-4, 1)",
        "None",
        "nan",
        "2147483647",
        "True",
        "null",
    ]
    junk = [
        *words,
        "Concat",
        "Flatten",
        None,
        0,
        1,
        3,
        -1,
        10**30,
        1.5,
        [],
        {},
        [[0, 1]],
        [[[0]]],
        [[3, 0]] * 2,
    ]
    seen = set()
    for _ in range(800):
        document = json.loads(original)
        for _ in range(rng.randint(1, 2)):
            holder, key = rng.choice(list(slots(document)))
            holder[key] = rng.choice(words if isinstance(holder[key], str) else junk)
        text = json.dumps(document)
        cut = rng.randrange(len(text))
        path.unlink()
        path.write_text(text if rng.random() < 0.9 else text[:cut] + rng.choice('"[}\\\0') + text[cut + 1 :])
        try:
            graph = tb.Graph.load(path)
        except tb.FormatError:
            seen.add("refused as a file")
            continue
        try:
            output(graph.with_outputs(graph.outputs[:1]) if rng.random() < 0.1 else graph)
            seen.add("ran")
        except ValueError:
            seen.add("refused as a graph")
    assert len(seen) == 3


def slots(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from slots(holder[key])
