"""TensorFlow's `MapStagingArea`, and its name and device scopes."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow as tf

from .scopes import current_device, current_name_scope, device_scope, name_scope
from .staging import StagingMap

__all__ = ["StagingMap", "current_device", "current_name_scope", "device_scope", "name_scope"]
__version__ = tf.__version__

FORK_SAFE = True  # its runtime starts with the first operation, and importing it runs none
CAPABILITIES = {
    "scopes.out_of_order",
    "scopes.reset",
    "staging.clear",
    "staging.copies",
    "staging.keyed",
    "staging.memory_limit",
    "staging.names",
    "staging.ordered",
    "staging.partial",
    "staging.placement",
    "staging.shapes",
    "staging.timeout",
}
