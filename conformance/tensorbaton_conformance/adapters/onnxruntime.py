"""ONNX Runtime as a cached op, for graphs of the operators that ResNets use. It serves as a control."""

import ast
import copy
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from tensorbaton import load_params

__version__ = onnxruntime.__version__
CAPABILITIES = {"cached_op.static", "cached_op.clone"}

_OPSET = 17
_Attributes = dict[str, Any]


def _window(attributes: _Attributes) -> _Attributes:
    pad, stride = attributes.get("pad", (0, 0)), attributes.get("stride", (1, 1))
    return {"kernel_shape": attributes["kernel"], "strides": stride, "pads": (*pad, *pad)}


def _pooling(attributes: _Attributes) -> tuple[str, _Attributes]:
    if attributes.get("global_pool"):
        return {"avg": "GlobalAveragePool"}[attributes["pool_type"]], {}
    return {"max": "MaxPool"}[attributes["pool_type"]], _window(attributes)


_TRANSLATIONS: dict[str, Callable[[_Attributes], tuple[str, _Attributes]]] = {
    "Activation": lambda attributes: ({"relu": "Relu"}[attributes["act_type"]], {}),
    "BatchNorm": lambda attributes: ("BatchNormalization", {"epsilon": attributes["eps"]}),
    "Convolution": lambda attributes: ("Conv", _window(attributes)),
    "Flatten": lambda attributes: ("Flatten", {}),
    "FullyConnected": lambda attributes: ("Gemm", {"transB": 1}),
    "Pooling": _pooling,
    "elemwise_add": lambda attributes: ("Add", {}),
}


def _translate(symbol: dict[str, Any], weights: dict[str, NDArray[Any]]) -> bytes:
    names = [node["name"] for node in symbol["nodes"]]
    nodes = []
    for node in symbol["nodes"]:
        if node["op"] == "null":
            continue
        attributes = {
            key: text if key.endswith("_type") else ast.literal_eval(text)
            for key, text in node["attrs"].items()
        }
        inputs = [names[source[0]] for source in node["inputs"]]
        if attributes.get("fix_gamma"):
            weights[inputs[1]][:] = 1
        op, translated = _TRANSLATIONS[node["op"]](attributes)
        nodes.append(helper.make_node(op, inputs, [node["name"]], **translated))
    free = [names[index] for index in symbol["arg_nodes"] if names[index] not in weights]
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", "c", "h", "w"]) for name in free],
        [helper.make_tensor_value_info(names[head[0]], TensorProto.FLOAT, None) for head in symbol["heads"]],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", _OPSET)])
    return bytes(model.SerializeToString())


class CachedOp:
    """A session keeps its buffers and plans between calls whatever the two flags say."""

    def __init__(
        self, graph: str, params: str, static_alloc: bool = False, static_shape: bool = False
    ) -> None:
        saved = load_params(params)
        weights = {name.removeprefix("arg:").removeprefix("aux:"): saved[name].copy() for name in saved}
        options = onnxruntime.SessionOptions()
        # Its own pool ignores OpenMP's variable, which holds the other systems to their share of the cores.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
        model = _translate(json.loads(Path(graph).read_bytes()), weights)
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        return list(self._session.run(None, inputs))

    def clone(self) -> Self:
        return copy.copy(self)
