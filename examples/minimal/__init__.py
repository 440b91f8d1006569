"""A minimal, correct implementation of the core of all six contracts. It claims no capability.

From the `examples` folder: `tensorbaton check --impl minimal`. Each module is also an implementation by itself.
"""

from .cached_op import CachedOp
from .engine import Engine
from .scopes import current_device, current_name_scope, device_scope, name_scope
from .segments import Group
from .staging import StagingMap
from .storage import SharedStorage

__all__ = [
    "CachedOp",
    "Engine",
    "Group",
    "SharedStorage",
    "StagingMap",
    "current_device",
    "current_name_scope",
    "device_scope",
    "name_scope",
]
