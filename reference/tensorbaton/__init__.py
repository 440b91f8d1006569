"""Five ways to pass tensors between threads, processes and ranks."""

import importlib
from typing import Any

from ._device import Device as Device
from ._errors import Closed as Closed, FormatError as FormatError, PeerLost as PeerLost
from ._scopes import (
    carry_scopes as carry_scopes,
    current_device as current_device,
    current_name_scope as current_name_scope,
    device_scope as device_scope,
    name_scope as name_scope,
    scoped_name as scoped_name,
)

_PARTS = {
    "_storage": ("SharedStorage", "sweep"),
    "_files": ("MemoryFile", "DiskFile", "pointer"),
    "_staging": ("StagingMap",),
    "_engine": ("Engine",),
    "_cached_op": ("CachedOp", "Graph", "load_params", "save_params"),
    "_segments": ("Group", "Segment", "launch"),
}


def __getattr__(name: str) -> Any:
    if name == "CAPABILITIES":
        from tensorbaton_conformance.contracts import CONTRACTS

        return {f"{c.name}.{k}" for c in CONTRACTS.values() for k in c.capabilities}
    for part, names in _PARTS.items():
        if name in names:
            try:
                return getattr(importlib.import_module(f"{__name__}.{part}"), name)
            except Exception as error:
                raise AttributeError(f"{name}: {error!r}") from error
    raise AttributeError(name)
