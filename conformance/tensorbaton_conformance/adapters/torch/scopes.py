"""`with torch.device(...)`, which accepts a CUDA device without the hardware. PyTorch has no name scope."""

from typing import Any

import torch
from torch.overrides import _get_current_function_mode_stack


def device_scope(device: str) -> Any:
    return torch.device(device)


def current_device() -> Any:
    # The getter says "cpu" both outside any scope and inside one for the CPU.
    return torch.get_default_device() if _get_current_function_mode_stack() else None
