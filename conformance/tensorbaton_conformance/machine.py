"""What a benchmark file says about its machine, beyond what pytest-benchmark finds."""

import sysconfig
from typing import Any


def add_machine_info(info: dict[str, Any], device: str) -> dict[str, Any]:
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        info["free_threaded"] = True
    if device != "cpu":
        from .gpu import device_name, on_cpu

        if not on_cpu(device):  # in the processor's place, so that each model of GPU has a history of its own
            info["cpu"] = {**info.get("cpu", {}), "brand_raw": device_name(device)}
    return info
