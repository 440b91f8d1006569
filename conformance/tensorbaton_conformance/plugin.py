"""The pytest plugin's options. Every pytest run in the environment loads this, so it imports next to nothing."""

import sysconfig
from pathlib import Path
from typing import Any

import pytest

from .harness.recorder import Recorder

pytest_plugins = ["tensorbaton_conformance.ranks.plugin", "tensorbaton_conformance.pytest_plugin.interleave"]


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tensorbaton").addoption
    add("--tb-impl", default="reference", metavar="X", help="an adapter, module, .py path or entry point")
    add(
        "--tb-only", action="append", default=[], metavar="WHAT", help="a contract, an id or a pattern of ids"
    )
    add(
        "--tb-require",
        action="append",
        default=[],
        metavar="WHAT",
        help="fail unless this ran: a contract, a capability, a check, or mpi",
    )
    add("--tb-full", action="store_true", help="run the long forms")
    add("--tb-seed", type=int, default=0, metavar="N", help="seed of all random choices (default 0)")
    add("--tb-device", default="cpu", metavar="DEVICE", help="cpu (default) or cuda")
    add("--tb-transport", choices=["shm", "mpi"], help="what carries segments (default: shm where offered)")
    add("--tb-patience", type=float, default=1.0, metavar="FACTOR", help="multiply every time limit")
    add("--tb-known", type=Path, metavar="FILE", help="known failures (default: X.known.toml beside X)")
    add("--tb-update-known", action="store_true", help="rewrite the known-failures file from this run")
    add("--tb-strict-known", action="store_true", help="fail on a stale entry in that file")
    add("--tb-json", type=Path, metavar="FILE", help="write the checks' results here")


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("tb_patience") > 0:
        raise pytest.UsageError("--tb-patience must be above 0")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config), "tensorbaton-recorder")


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(config: pytest.Config, machine_info: dict[str, Any]) -> None:
    from .gpu import device_name, on_cpu

    machine_info.update(interpreter_info())
    if not on_cpu(device := config.option.tb_device):
        # In the processor's place, so that each model of GPU has a history of its own.
        machine_info["cpu"] = {**machine_info.get("cpu", {}), "brand_raw": device_name(device)}
    if hasattr(config, "workerinput") or config.getoption("dist", "no") != "no":
        machine_info["xdist"] = True  # timings taken beside other tests must not be compared unawares


def interpreter_info() -> dict[str, bool]:
    return {"free_threaded": True} if sysconfig.get_config_var("Py_GIL_DISABLED") else {}
