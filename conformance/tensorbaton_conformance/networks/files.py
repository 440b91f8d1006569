"""Writes a network as MXNet 1.9 does, without the help of any implementation under test."""

import json
import struct
from collections import Counter
from pathlib import Path
from typing import Any

from .network import Network

_LIST_MAGIC = 0x112
_ARRAY_MAGIC_V2 = 0xF993FAC9
_DENSE, _CPU, _FLOAT32 = 0, 1, 0


def write_symbol(net: Network, path: Path) -> None:
    nodes: dict[str, dict[str, Any]] = {}
    index: dict[str, int] = {}
    versions: Counter[str] = Counter()

    def add(name: str, **node: Any) -> None:
        index[name] = len(nodes)
        nodes[name] = {"name": name, **node}

    for layer in net.layers:
        for name in layer.inputs:
            if name not in nodes:
                add(name, op="null", inputs=[])
        attributes = {key: str(value) for key, value in layer.attributes.items()}
        # The third number counts writes, and MXNet takes a BatchNorm to write its statistics.
        versions.update(layer.inputs[3:] if layer.op == "BatchNorm" else ())
        inputs = [[index[name], 0, versions[name]] for name in layer.inputs]
        add(layer.name, op=layer.op, attrs=attributes, inputs=inputs)
    symbol = {
        "nodes": list(nodes.values()),
        "arg_nodes": [index[name] for name, node in nodes.items() if node["op"] == "null"],
        "heads": [[index[name], 0, 0] for name in net.heads],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    path.write_text(json.dumps(symbol, indent=1), encoding="utf-8")


def write_params(net: Network, path: Path) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("<3Q", _LIST_MAGIC, 0, len(net.weights)))
        for array in net.weights.values():
            fields = (_ARRAY_MAGIC_V2, _DENSE, array.ndim, *array.shape, _CPU, 0, _FLOAT32)
            file.write(struct.pack(f"<I2i{array.ndim}q3i", *fields))
            file.write(array.astype("<f4").tobytes())
        file.write(struct.pack("<Q", len(net.weights)))
        for name in net.weights:
            key = f"{'aux' if '_moving_' in name else 'arg'}:{name}".encode()
            file.write(struct.pack("<Q", len(key)) + key)
