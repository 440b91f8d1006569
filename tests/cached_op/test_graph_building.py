import numpy as np
import pytest

import tensorbaton as tb
from cached_op.small_graphs import assert_close, normal, one_node


@pytest.fixture
def graph():
    graph = tb.Graph()
    x = graph.add("FullyConnected", graph.add_input("data"), name="fc", num_hidden=4)
    x = graph.add("SliceChannel", x, name="halves", num_outputs=2)
    graph.add("SoftmaxOutput", graph.add("elemwise_mul", x, name="gated"), name="prob")
    return graph


def test_weights_and_labels_become_inputs_in_mxnets_order(graph):
    assert graph.inputs == ["data", "fc_weight", "fc_bias", "prob_label"]
    assert graph.outputs == ["prob_output"]
    assert graph.nodes[3] == ("FullyConnected", "fc", {"num_hidden": "4"}, ((0, 0), (1, 0), (2, 0)))


def test_names_come_from_the_name_scope():
    graph = tb.Graph()
    with tb.name_scope("net"):
        x = graph.add_input("data")
        with tb.name_scope("stage1"):
            names = [graph.add("relu", x), graph.add("relu", x, name="relu1"), graph.add("relu", x)]
        graph.add("LeakyReLU", names[0], name="act", act_type="prelu")
    assert names == ["net/stage1/relu0", "net/stage1/relu1", "net/stage1/relu2"]
    assert graph.inputs == ["net/data", "net/act_gamma"]
    (got,) = tb.CachedOp(graph, {"net/act_gamma": [0.5]})(**{"net/data": [[-1.0, 2.0]]})
    assert got.tolist() == [[0, 2]]


def test_with_outputs_takes_nodes_outputs_and_variables(graph):
    part = graph.with_outputs(["fc", "halves_output1", "fc_output", "halves", "data"])
    assert part.outputs == [
        "fc_output",
        "halves_output1",
        "fc_output",
        "halves_output0",
        "halves_output1",
        "data",
    ]
    assert part.inputs == ["data", "fc_weight", "fc_bias"]
    assert graph.outputs == ["prob_output"]
    x, weight, bias = normal(2, 3), normal(4, 3), normal(4)
    outputs = tb.CachedOp(part, {"fc_weight": weight, "fc_bias": bias})(data=x)
    fc = x @ weight.T + bias
    for got, want in zip(outputs, [fc, fc[:, 2:], fc, fc[:, :2], fc[:, 2:], x], strict=True):
        assert_close(got, want)
    assert not np.shares_memory(outputs[0], outputs[2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.with_outputs(["gatde"]), "did you mean 'gated'"),
        (lambda g: g.with_outputs(["halves_output2"]), "no node or output"),
        (lambda g: g.with_outputs(["fc_output0"]), "no node or output"),
        (lambda g: g.with_outputs([]), "at least one"),
        (lambda g: g.with_attributes("Pooling", pad=1), "no node has"),
        (lambda g: g.add_input("fc"), "already has"),
        (lambda g: g.add("relu", "fc", name="prob"), "already has"),
        (lambda g: g.add("relu", "nowhere"), "no node or output"),
        (lambda g: g.add("relu"), "expected 1 inputs"),
        (lambda g: g.add("relu", "fc", "fc"), "expected 1 inputs"),
        (lambda g: g.add("Rellu", "fc"), "unknown operator"),
        (lambda g: g.add("FullyConnected", "fc", units=3), "num_hidden is missing; unknown attribute units"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named_and_change_nothing(graph, change, message):
    before = graph.nodes, graph.outputs
    with pytest.raises(ValueError, match=message):
        change(graph)
    assert (graph.nodes, graph.outputs) == before


def test_later_changes_to_a_graph_reach_neither_copies_nor_ops():
    graph = one_node("_mul_scalar", scalar=2)
    op, tripled = tb.CachedOp(graph, {}), graph.with_attributes("op", scalar=3)
    graph.nodes[1].attrs["scalar"] = "5"
    graph.add("negative", "op")
    results = [
        runner(data=[1.0])[0].item() for runner in (op, tb.CachedOp(tripled, {}), tb.CachedOp(graph, {}))
    ]
    assert results == [2, 3, -2]


def test_empty_graph_is_refused(tmp_path):
    with pytest.raises(ValueError, match="empty"):
        tb.Graph().save(tmp_path / "g.json")
    with pytest.raises(ValueError, match="empty"):
        tb.CachedOp(tb.Graph(), {})
