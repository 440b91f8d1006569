"""The pytest plugin. Every pytest run in the environment loads this, so it imports next to nothing.

PYTEST_DONT_REWRITE
"""

from typing import Any

import pytest

from .failed_benchmarks import FailedBenchmarks
from .options import options_of, pytest_addoption
from .ranks.marker import HELP, ONCE_HELP
from .results import ResultsPlugin

__all__ = ["pytest_addoption"]

pytest_plugins = [f"{__name__}.interleave", f"{__name__}.ranks.hooks"]


def pytest_configure(config: pytest.Config) -> None:
    options_of(config)
    config.addinivalue_line("markers", HELP)
    config.addinivalue_line("markers", ONCE_HELP)
    config.pluginmanager.register(ResultsPlugin(config), ResultsPlugin.NAME)
    config.pluginmanager.register(FailedBenchmarks())


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(config: pytest.Config, machine_info: dict[str, Any]) -> None:
    from ..machine import add_machine_info

    add_machine_info(machine_info, config.option.tb_device)
    if hasattr(config, "workerinput") or config.getoption("dist", "no") != "no":
        machine_info["xdist"] = True  # timings taken beside other tests must not be compared unawares
