"""The reference against real MXNet, on random shapes and attributes for every row of its operator table."""

import json

import mxnet as mx
import pytest
from operator_cases import MAKERS, Draw, suited
from side_by_side import assert_same, make_inputs, make_weights, run_mxnet

import tensorbaton as tb
from tensorbaton._mxnet.operators import TABLE

CASES = 60


def make_symbol(name, sources, attributes):
    """Let MXNet add the weights, labels and counts, as it does for anyone who builds a graph."""
    makers = [mx.sym, mx.sym._internal, mx.sym.contrib]
    short = name.removeprefix("_contrib_")
    make = next(getattr(module, short) for module in makers if hasattr(module, short))
    symbol = make(*map(mx.sym.var, sources), name="op", **attributes)
    return symbol[0] if name == "LeakyReLU" else symbol  # rrelu has a second output, for training only


def as_alias(symbol, alias, path):
    """MXNet saves an operator under its own name; old files have the others."""
    document = json.loads(symbol.tojson(remove_amp_cast=False))
    document["nodes"][-1]["op"] = alias
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.names.split()[0])
def test_operator(row, tmp_path):
    name, *aliases = row.names.split()
    draw, compared = Draw(name), 0
    for number in range(CASES):
        sizes, attributes = case = MAKERS[name](draw)
        shapes = {f"input{i}": size for i, size in enumerate(sizes)}
        inputs = {key: suited(name, array) for key, array in make_inputs(shapes, number).items()}
        try:
            symbol = make_symbol(name, shapes, attributes)
            weights = make_weights(symbol, shapes)
            want = run_mxnet(symbol, weights, inputs)
        except mx.MXNetError:
            continue
        path = as_alias(symbol, draw.choice([name, *aliases]), tmp_path / "op-symbol.json")
        op = tb.CachedOp(path, {key: array.asnumpy() for key, array in weights.items()})
        assert_same(op(**inputs), want, case)
        compared += 1
    assert compared >= 0.7 * CASES, "MXNet refuses too many of the cases"


def test_mxnet_knows_every_name_in_the_table():
    names = {name for row in TABLE for name in row.names.split()}
    assert names - set(mx.operator.get_all_registered_operators()) == {"CuDNNBatchNorm"}  # GPU builds only
