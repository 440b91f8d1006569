"""What a segment is: the arguments of `add_segment`, checked, and what follows from them."""

import operator
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._device import CPU, Device
from .._dlpack import bfloat16
from . import tuning
from .topology import Topology, resolve

_DTYPES = ("float32", "float64", "float16", "bfloat16")
_REDUCTIONS = ("avg_received", "avg_all", "sum_received")
_SYNC_MODES = ("none", "notify", "notify_ack")


@dataclass(frozen=True)
class SegmentInfo:
    """A segment as one rank sees it. `segment_bytes` is the most this rank allocates for it."""

    number: int
    size: int
    dtype: np.dtype[Any]
    topology: str
    reduce: str
    sync: str
    send_to: list[int]
    receive_from: list[int]
    buffer_bytes: int
    segment_bytes: int
    valid: bool


def whole_number(value: Any, what: str, least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{what} must be {least} or more, not {value}")
    return operator.index(value)


def _one_of(value: str, choices: tuple[str, ...], what: str) -> str:
    if value not in choices:
        raise ValueError(f"{what} must be one of {list(choices)}, not {value!r}")
    return value


def _checked_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if dtype is None:  # which NumPy would take for float64
        raise TypeError(f"a segment's dtype must be one of {list(_DTYPES)}, not None")
    if isinstance(dtype, str) and dtype == "bfloat16":
        return bfloat16()
    return np.dtype(_one_of(str(np.dtype(dtype)), _DTYPES, "a segment's dtype"))


class Plan:
    def __init__(
        self,
        rank: int,
        ranks: int,
        number: int,
        size: int,
        dtype: DTypeLike,
        topology: Topology,
        reduce: str,
        sync: str,
        device: Device,
    ) -> None:
        self.rank, self.ranks, self.device = rank, ranks, device
        self.number = whole_number(number, "a segment's number")
        self.size = whole_number(size, "a segment's size", least=1)
        self.dtype = _checked_dtype(dtype)
        self.sum_dtype = self.dtype if self.dtype.itemsize > 2 else np.dtype(np.float32)
        self.topology, self.send_to, graph = resolve(topology, rank, ranks)
        self.reduce = _one_of(reduce, _REDUCTIONS, "reduce")
        self.averages = reduce != "sum_received"
        self.sync = _one_of(sync, _SYNC_MODES, "sync")
        self.acknowledged = sync == "notify_ack"
        self.buffer_bytes = self.size * self.dtype.itemsize
        # Under `notify` a rank in a cycle can be a round ahead of its receiver for each rank in the cycle.
        self.messages_kept = ranks if sync == "notify" else 1
        sliced = (self.topology, reduce, sync) == ("all", "avg_all", "notify_ack")
        sliced = sliced and device == CPU and self.buffer_bytes >= tuning.SLICE_MIN_BYTES
        self.slice_size = -(-self.size // tuning.SLICE_MIN_RANKS) if sliced else 0
        checksum = "" if graph is None else f" with checksum {zlib.crc32(repr(graph).encode()):08x}"
        # What all ranks must agree on.
        self.terms = {
            "number": self.number,
            "size": self.size,
            "dtype": self.dtype.name,
            "topology": self.topology + checksum,
            "reduce": reduce,
            "sync": sync,
            "device": device.kind,
        }

    def slots(self, readers: int) -> int:
        """Buffers enough that one is always free to write, whatever that many readers hold."""
        return 1 if self.acknowledged or not readers else self.messages_kept + readers + 1


def disagreement(terms: dict[int, dict[str, Any]]) -> str:
    """How the ranks' terms differ, in words; empty if they do not."""
    differences = []
    for key in terms[0]:
        first_with = {terms[rank][key]: rank for rank in sorted(terms, reverse=True)}
        if len(first_with) > 1:
            sides = sorted((rank, value) for value, rank in first_with.items())
            differences.append(f"{key} ({', '.join(f'rank {rank} has {value}' for rank, value in sides)})")
    return " and ".join(differences)
