"""Cached ops on the networks of MXNet's model zoo, with default threads. MXNet writes them, and judges the results."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tensorbaton_conformance import networks
from tensorbaton_conformance.checks import Link, NotRun, Process, Trial, expect
from tensorbaton_conformance.loading import load_on
from tensorbaton_conformance.networks import recipe

from ..case import Baseline, Bench, Case, Workload

_NETWORKS = """alexnet vgg11 vgg13_bn resnet34_v1 resnet101_v2 densenet169 inceptionv3 squeezenet1.1 mobilenet0.75
mobilenetv2_1.0"""


def _image(network: str, batch: int) -> networks.Array:
    side = 299 if network == "inceptionv3" else 224
    return recipe.make("data0", (batch, 3, side, side))


def _write(network: str, paths: tuple[str, str]) -> None:
    import mxnet

    symbol = mxnet.gluon.model_zoo.vision.get_model(network, prefix="net_")(mxnet.sym.var("data"))
    arguments, _, states = symbol.infer_shape(data=_image(network, 1).shape)
    shapes = dict(
        zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states, strict=True)
    )
    del shapes["data"]
    mxnet.nd.save(
        paths[1], {name: mxnet.nd.array(recipe.make(name, shape)) for name, shape in shapes.items()}
    )
    symbol.save(paths[0])


def _serve(
    trial: Trial, link: Link, network: str, batch: int, paths: tuple[str, str], threads: int | None
) -> None:
    """In a process of its own, since MXNet reads its number of threads once."""
    del os.environ["OMP_NUM_THREADS"]
    os.environ.update({"OMP_NUM_THREADS": str(threads)} if threads else {})
    new_op, image = partial(load_on("mxnet", "cpu").CachedOp, *paths), _image(network, batch)
    if not os.path.exists(paths[0]):
        _write(network, paths)
    op = new_op()
    while wanted := link.receive():
        if wanted == "new":
            op = new_op()
        link.send(op(data=image) if wanted == "call" else None)


def _ask(mxnet: Process, wanted: str) -> Any:
    mxnet.send(wanted)
    return mxnet.receive("MXNet to answer")


@contextmanager
def _mxnet(
    bench: Bench, network: str, batch: int, threads: int | None
) -> Iterator[tuple[Process, tuple[str, str]]]:
    if not importlib.util.find_spec("mxnet"):
        raise NotRun("it needs MXNet")
    paths = str(bench.cache / f"zoo-{network}-symbol.json"), str(bench.cache / f"zoo-{network}-0000.params")
    process = bench.trial.process(_serve, network, batch, paths, threads, fresh=True, name="MXNet")
    yield process, paths
    process.kill()


def _verify(wanted: list[networks.Array], outputs: list[networks.Array]) -> None:
    error = networks.error(outputs, wanted)
    expect(error <= networks.TOLERANCE, "MXNet's outputs", f"they are off by {error:.2g} of the largest")


@contextmanager
def _ours(first: bool, bench: Bench, network: str, batch: int) -> Iterator[Workload]:
    with _mxnet(bench, network, batch, None) as (mxnet, paths):
        wanted = _ask(mxnet, "call")
    ops, image = [bench.impl.CachedOp(*paths)], _image(network, batch)

    def renew() -> None:
        ops[0] = bench.impl.CachedOp(*paths)

    yield Workload(lambda: ops[0](data=image), partial(_verify, wanted), renew if first else None, batch)


@contextmanager
def _theirs(first: bool, all_cores: bool, bench: Bench, network: str, batch: int) -> Iterator[Workload]:
    with _mxnet(bench, network, batch, len(os.sched_getaffinity(0)) if all_cores else None) as (mxnet, _):
        call = partial(_ask, mxnet, "call")
        yield Workload(call, partial(_verify, call()), partial(_ask, mxnet, "new") if first else None, batch)


def _case(name: str, network: str, batch: int) -> Case:
    first = name == "first-call"
    peers = [
        Baseline("MXNet", "peer", partial(_theirs, first, False), 1.3 if first else None),
        # By default it takes half of the cores, as if each had two threads.
        Baseline("MXNet on all cores", "peer", partial(_theirs, first, True)),
    ]
    params: dict[str, int | str] = {"network": network, "batch": batch}
    return Case(
        f"cached_op.{name}", partial(_ours, first), params, peers, unit="images", contended=True, full=True
    )


CASES = [
    *(_case("zoo", network, batch) for network in _NETWORKS.split() for batch in (1, 8)),
    *(_case("first-call", network, 1) for network in ("resnet18_v1", "resnet50_v1")),
]
