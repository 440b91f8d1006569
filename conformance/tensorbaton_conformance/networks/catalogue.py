"""The networks by name. None uses an operator that a ResNet does not."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from . import oracle
from .network import Layer, Network


def _resnet(
    variant: int,
    *,
    units: Sequence[int],
    bottleneck: bool,
    width: int = 64,
    size: int = 224,
    classes: int = 1000,
) -> Network:
    """The pre-activation ResNet of MXNet's ImageNet checkpoints."""
    net = Network({"data": (1, 3, size, size)}, variant=variant)
    x = net.batch_norm("bn_data", "data", fix_gamma=True)
    x = net.convolution("conv0", x, width, 7, 2)
    x = net.max_pool("pool0", net.relu("relu0", net.batch_norm("bn0", x)))
    for stage, count in enumerate(units):
        filters = width << stage
        for unit in range(count):
            stride = 2 if stage and not unit else 1
            if bottleneck:
                branch = [(filters, 1, 1), (filters, 3, stride), (4 * filters, 1, 1)]
            else:
                branch = [(filters, 3, stride), (filters, 3, 1)]
            x = _unit(net, f"stage{stage + 1}_unit{unit + 1}", x, branch, stride if not unit else None)
    net.heads = [net.classifier(net.relu("relu1", net.batch_norm("bn1", x)), classes)]
    return net


def _unit(
    net: Network, name: str, source: str, branch: list[tuple[int, int, int]], shortcut_stride: int | None
) -> str:
    """`branch` lists (filters, kernel, stride). Without a stride, the shortcut is the identity."""
    x = source
    for step, window in enumerate(branch, 1):
        x = net.relu(f"{name}_relu{step}", net.batch_norm(f"{name}_bn{step}", x))
        x = net.convolution(f"{name}_conv{step}", x, *window)
    if shortcut_stride:
        source = net.convolution(f"{name}_sc", f"{name}_relu1", branch[-1][0], 1, shortcut_stride)
    return net.add(f"{name}_plus", x, source)


def _tiny_convolution(variant: int) -> Network:
    net = Network({"data": (2, 4, 10, 10)}, variant=variant)
    net.heads = [net.convolution("conv", "data", 10, 2, bias=True)]
    return net


def _batch_norms(variant: int) -> Network:
    """One BatchNorm applied over and over, so that a call is nearly all bookkeeping on the same statistics."""
    net = Network({"data": (1, 4, 4, 4)}, variant=variant)
    net.batch_norm("bn0", "data", fix_gamma=True)
    # Each step is close to the identity, or the input would be blown up or forgotten.
    net.weights["bn0_moving_var"] **= 0.02
    net.weights["bn0_moving_mean"] *= 0.02
    net.weights["bn0_beta"] *= 0.02
    for step in range(1, 240):  # no deeper than an evaluation by recursion can go
        last = net.layers[-1]
        net.layers.append(replace(last, name=f"bn{step}", inputs=(last.name, *last.inputs[1:])))
    net.heads = [net.layers[-1].name]
    return net


def _branches(variant: int) -> Network:
    """Four heads, out of order, on a graph laid out to tempt an optimiser.

    The input meets an operator that could run in place. Of three BatchNorms only the first can be folded: the
    second's convolution also feeds an addition, and the third's is itself a head.
    """
    net = Network({"data": (2, 4, 12, 12)}, variant=variant)
    x = net.batch_norm("bn0", net.convolution("conv0", net.relu("relu0", "data"), 8, 3), fix_gamma=True)
    shared = net.convolution("conv1", x, 8, 3, bias=True)
    joined = net.add("joined", net.relu("relu1", net.batch_norm("bn1", shared, eps=0.25)), shared)
    exposed = net.convolution("conv2", net.relu("relu2", joined), 8, 1)
    pooled = net.max_pool("pool0", net.batch_norm("bn2", exposed))
    net.heads = [net.classifier(pooled, 10), joined, pooled, exposed]
    return net


def _two_inputs(variant: int) -> Network:
    net = Network({"data": (2, 4, 6, 6), "extra": (2, 4, 6, 6)}, variant=variant)
    net.heads = [net.add("sum", net.convolution("conv0", "data", 4, 3), "extra")]
    return net


def fuse(net: Network) -> Network:
    """Fold each BatchNorm into the bias-free convolution that feeds it and nothing else."""
    readers = Counter([*net.heads, *(name for layer in net.layers for name in layer.inputs)])
    weights = dict(net.weights)
    layers: dict[str, Layer] = {}
    for layer in net.layers:
        feeder = layers.get(layer.inputs[0]) if layer.op == "BatchNorm" else None
        if (
            feeder
            and feeder.op == "Convolution"
            and feeder.attributes["no_bias"]
            and readers[feeder.name] == 1
        ):
            scale, shift = oracle.scale_and_shift(*map(weights.pop, layer.inputs[1:]), **layer.attributes)
            source, weight = layers.pop(feeder.name).inputs
            bias = f"{feeder.name}_bias"
            weights[weight], weights[bias] = weights[weight] * scale[:, None, None, None], shift
            attributes = {**feeder.attributes, "no_bias": False}
            layer = Layer("Convolution", layer.name, (source, weight, bias), attributes)
        layers[layer.name] = layer
    return replace(net, layers=list(layers.values()), weights=weights)


_resnet_152 = partial(_resnet, units=(3, 8, 36, 3), bottleneck=True)
_resnet_small = partial(_resnet, units=(2, 1), bottleneck=True, width=8, size=32, classes=16)

BUILDERS: dict[str, Callable[[int], Network]] = {
    "resnet-18": partial(_resnet, units=(2, 2, 2, 2), bottleneck=False),
    "resnet-50": partial(_resnet, units=(3, 4, 6, 3), bottleneck=True),
    "resnet-152": _resnet_152,
    "resnet-152-fused": lambda variant: fuse(_resnet_152(variant)),
    "resnet-small": _resnet_small,
    "resnet-small-fused": lambda variant: fuse(_resnet_small(variant)),
    "tiny-convolution": _tiny_convolution,
    "batch-norms": _batch_norms,
    "branches": _branches,
    "two-inputs": _two_inputs,
}
