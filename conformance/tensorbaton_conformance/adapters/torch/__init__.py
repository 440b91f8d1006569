"""PyTorch: its shared storages, its queue, its device scope, and segments over gloo."""

import torch

from .scopes import current_device as current_device
from .scopes import device_scope as device_scope
from .segments import Group as Group
from .staging import StagingMap as StagingMap
from .storage import SharedStorage as SharedStorage

__version__ = str(torch.__version__)
# More than PyTorch promises of a storage or a queue, so that what a user has to do by hand is on record.
_STORAGE = (
    "raw_file",
    "views",
    "transfer",
    "auto_remove",
    "self_cleaning",
    "atomic",
    "private",
    "descriptor_free",
)
CAPABILITIES = {
    *(f"storage.{name}" for name in _STORAGE),
    "scopes.reuse",
    "scopes.out_of_order",
    "segments.peer_loss",
    "staging.timeout",
    "staging.processes",
    "staging.survives_kills",
}
FORK_SAFE = True

torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
