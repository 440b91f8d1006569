"""Five ways to pass tensors between threads, processes and ranks."""

from ._cached_op import CachedOp, Graph, load_params, save_params
from ._capabilities import CAPABILITIES
from ._device import Device
from ._engine import Engine
from ._errors import Closed, FormatError, PeerLost
from ._files import DiskFile, MemoryFile, pointer
from ._scopes import carry_scopes, current_device, current_name_scope, device_scope, name_scope, scoped_name
from ._segments import Group, Segment, launch
from ._staging import StagingMap
from ._storage import SharedStorage, sweep

__version__ = "0.1.0"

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
