"""`torch.multiprocessing.Queue`, which moves each tensor to shared memory and sends a descriptor of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.multiprocessing

from .._queues import QueueMap


class StagingMap(QueueMap):
    def __init__(self, dtypes: Sequence[str], capacity: int = 0, shared: bool = False) -> None:
        self.entries = torch.multiprocessing.get_context("spawn" if shared else "fork").Queue(capacity)

    def put(self, key: int, values: Sequence[Any], timeout: float | None = None) -> None:
        # The queue copies a tensor to shared memory, so that it never writes to the caller's array.
        arrays = [np.require(value, requirements=["C", "W"]) for value in values]
        super().put(key, list(map(torch.from_numpy, arrays)), timeout)

    def get(self, timeout: float | None = None) -> Any:
        key, tensors = super().get(timeout)
        return key, [tensor.numpy() for tensor in tensors]
