"""MXNet's symbol files, in every dialect from 0.7 to 1.9."""

import json
import os
from collections.abc import Sequence
from typing import Any

from .._errors import FormatError
from .atomic import FilePath, replacing
from .attributes import is_annotation
from .node import VARIABLE, Entry, Node, reachable

MAX_BYTES = 64 * 2**20
MAX_NODES = 100_000

_WRITTEN_VERSION = 10901


def read_symbol(path: FilePath) -> tuple[list[Node], list[Entry]]:
    with open(os.fspath(path), "rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise FormatError(f"{path}: a symbol file may have at most {MAX_BYTES} bytes")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        where = f" at offset {error.pos}" if isinstance(error, json.JSONDecodeError) else ""
        raise FormatError(f"{path}: cut off or not a symbol file; the JSON fails{where}: {error}") from None
    try:
        return _graph(document)
    except ValueError as error:
        raise FormatError(f"{path}: {error}") from None


def write_symbol(path: FilePath, nodes: Sequence[Node], heads: Sequence[Entry]) -> None:
    document = {
        "nodes": [_record(node) for node in nodes],
        "arg_nodes": [index for index, node in enumerate(nodes) if node.op == VARIABLE],
        "heads": [[*entry, 0] for entry in heads],
        "attrs": {"mxnet_version": ["int", _WRITTEN_VERSION]},
    }
    with replacing(path) as file:
        file.write(json.dumps(document, indent=2, ensure_ascii=False).encode())  # MXNet reads no \u escapes


def _record(node: Node) -> dict[str, Any]:
    # MXNet takes a bare `lr_mult` or `ctx_group` only from files older than itself.
    attrs = {f"__{k.strip('_')}__" if is_annotation(k) else k: v for k, v in node.attrs.items()}
    return {
        "op": node.op,
        "name": node.name,
        "attrs": attrs,
        "inputs": [[*entry, 0] for entry in node.inputs],
    }


def _graph(document: object) -> tuple[list[Node], list[Entry]]:
    if not isinstance(document, dict) or not isinstance(records := document.get("nodes"), list):
        raise ValueError("not a symbol file: it has no list of 'nodes'")
    if len(records) > MAX_NODES:
        raise ValueError(f"it has {len(records)} nodes, and the limit is {MAX_NODES}")
    nodes = [_node(record, index, len(records)) for index, record in enumerate(records)]
    heads = _entries(document.get("heads"), "'heads'", len(nodes))
    if not heads:
        raise ValueError("'heads' is empty, so the graph has no output")
    for index, node in enumerate(nodes[:]):
        if (
            node.op.endswith("BatchNorm") and len(node.inputs) == 3
        ):  # before 0.9 the statistics were not listed
            nodes[index] = node._replace(inputs=(*node.inputs, (len(nodes), 0), (len(nodes) + 1, 0)))
            nodes += [Node(VARIABLE, f"{node.name}_moving_{part}", {}, ()) for part in ("mean", "var")]
    return reachable(nodes, heads)


def _node(record: object, index: int, count: int) -> Node:
    if not isinstance(record, dict) or not all(isinstance(record.get(key), str) for key in ("op", "name")):
        raise ValueError(f"node {index} needs an 'op' and a 'name', both strings")
    where = f"node {index} ({record['name']!r})"
    attrs: dict[str, str] = {}
    for key in ("param", "attr", "attrs"):
        part = record.get(key, {})
        if not isinstance(part, dict) or not all(isinstance(value, str) for value in part.values()):
            raise ValueError(f"{key!r} of {where} must map names to strings, not be {part!r:.200}")
        attrs |= part
    inputs = _entries(record.get("inputs"), f"'inputs' of {where}", count)
    if inputs and record["op"] == VARIABLE:
        raise ValueError(f"{where} is a variable, and cannot have inputs")
    return Node(record["op"], record["name"], attrs, inputs)


def _entries(entries: object, where: str, count: int) -> tuple[Entry, ...]:
    if not isinstance(entries, list):
        raise ValueError(f"{where} must be a list, not {entries!r:.80}")
    for entry in entries:
        if not isinstance(entry, list) or len(entry) not in (2, 3) or any(type(n) is not int for n in entry):
            raise ValueError(f"{where} holds {entry!r:.80} in place of [node, output]")
        if not 0 <= entry[0] < count or entry[1] < 0:
            raise ValueError(
                f"{where} refers to output {entry[1]} of node {entry[0]}; there are {count} nodes"
            )
    return tuple((entry[0], entry[1]) for entry in entries)
