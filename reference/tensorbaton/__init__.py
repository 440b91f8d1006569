"""Five ways to pass tensors between threads, processes and ranks."""

import importlib as _importlib
import typing as _typing

from ._capabilities import CAPABILITIES
from ._device import Device
from ._engine import Engine
from ._errors import Closed, FormatError, PeerLost
from ._files import DiskFile, MemoryFile, pointer
from ._scopes import carry_scopes, current_device, current_name_scope, device_scope, name_scope, scoped_name
from ._staging import StagingMap
from ._storage import SharedStorage, sweep

if _typing.TYPE_CHECKING:
    from ._mxnet import CachedOp, Graph, load_params, save_params
    from ._segments import Group, Segment, launch
else:
    # These two are most of the time that an import takes, so they load on first use.
    _HOMES = dict.fromkeys(["CachedOp", "Graph", "load_params", "save_params"], "._mxnet")
    _HOMES |= dict.fromkeys(["Group", "Segment", "launch"], "._segments")

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(_importlib.import_module(_HOMES[name], __name__), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})


__version__ = "0.2.0"

__all__ = [
    "CAPABILITIES",
    "CachedOp",
    "Closed",
    "Device",
    "DiskFile",
    "Engine",
    "FormatError",
    "Graph",
    "Group",
    "MemoryFile",
    "PeerLost",
    "Segment",
    "SharedStorage",
    "StagingMap",
    "carry_scopes",
    "current_device",
    "current_name_scope",
    "device_scope",
    "launch",
    "load_params",
    "name_scope",
    "pointer",
    "save_params",
    "scoped_name",
    "sweep",
]
