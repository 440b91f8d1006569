"""Runs one symbol on real MXNet and on the reference, from files that MXNet wrote."""

import mxnet as mx
import numpy as np

import tensorbaton as tb
from tensorbaton_conformance import networks
from tensorbaton_conformance.networks import recipe


def make_inputs(shapes, first=0):
    return {name: recipe.make(f"data{first + i}", shape) for i, (name, shape) in enumerate(shapes.items())}


def make_weights(symbol, shapes):
    """Everything but the inputs and labels, under the names that a checkpoint gives them."""
    arguments, _, states = symbol.infer_shape(**shapes)
    weights = {}
    for prefix, names, sizes in [
        ("arg", symbol.list_arguments(), arguments),
        ("aux", symbol.list_auxiliary_states(), states),
    ]:
        for name, size in zip(names, sizes, strict=True):
            if name not in shapes and not name.endswith("label"):
                weights[f"{prefix}:{name}"] = mx.nd.array(recipe.make(name, size))
    return weights


def run_mxnet(symbol, weights, inputs):
    if not symbol.list_inputs():  # which MXNet's cached op refuses
        return [output.asnumpy() for output in symbol.eval()]
    arrays = {name[4:]: array for name, array in weights.items()}
    arrays |= {name: mx.nd.array(array) for name, array in inputs.items()}
    sizes = symbol.infer_shape(**{name: array.shape for name, array in inputs.items()})[0]
    arrays |= {
        n: mx.nd.zeros(size)
        for n, size in zip(symbol.list_arguments(), sizes, strict=True)
        if n not in arrays
    }
    outputs = mx.nd.CachedOp(symbol)(*(arrays[name] for name in symbol.list_inputs()))
    return [output.asnumpy() for output in (outputs if isinstance(outputs, list) else [outputs])]


def load_in_reference(symbol, weights, folder, **flags):
    paths = str(folder / "net-symbol.json"), str(folder / "net-0000.params")
    symbol.save(paths[0], remove_amp_cast=False)
    mx.nd.save(paths[1], weights)
    return tb.CachedOp(*paths, **flags)


def assert_same(got, want, case):
    assert [head.shape for head in got] == [head.shape for head in want], case
    assert all(np.isfinite(head).all() for head in want), case
    assert networks.error(got, want) <= networks.TOLERANCE, case


def compare(symbol, folder, *settings, **flags):
    """One op serves each setting in turn. A setting gives the shape of each input, or just that of `data`."""
    settings = [shapes if isinstance(shapes, dict) else {"data": shapes} for shapes in settings]
    weights = make_weights(symbol, settings[0])
    op = load_in_reference(symbol, weights, folder, **flags)
    for number, shapes in enumerate(settings):
        inputs = make_inputs(shapes, number)
        want = run_mxnet(symbol, weights, inputs)
        assert_same(op(**inputs), want, shapes)
    # Random weights can drown the input, and then any evaluation would agree.
    other = run_mxnet(symbol, weights, make_inputs(settings[-1], 100))
    assert networks.error(other, want) > 10 * networks.TOLERANCE
