"""Names of devices. Naming one needs no hardware."""

import operator
import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Device:
    """A place for arrays, such as `Device("cpu")` or `Device("cuda", 9)`. It compares by value, and needs no
    hardware.

    Args:
        kind: "cpu" or "cuda".
        index: The GPU's number.
    """

    kind: str
    index: int = 0

    def __post_init__(self) -> None:
        if self.kind not in ("cpu", "cuda"):
            raise ValueError(f"a device's kind is 'cpu' or 'cuda', not {self.kind!r}")
        object.__setattr__(self, "index", operator.index(self.index))
        if self.index < 0 or (self.kind == "cpu" and self.index):
            raise ValueError(f"there is no {self.kind} device with index {self.index}")

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"cuda:{self.index}"


CPU = Device("cpu")


def as_device(device: Device | str) -> Device:
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise TypeError(f"a device is a Device or a string such as 'cuda:0', not {device!r}")
    match = re.fullmatch(r"(cpu|cuda)(?::([0-9]+))?", device)
    if match is None:
        raise ValueError(f"a device is written 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return Device(match[1], int(match[2] or 0))
