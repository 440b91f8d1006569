"""Under a launcher, the project's own plugins exist only in the ranks. This tells them from the installed ones."""

import os
import re
from typing import Any

import pytest


def mpi_plugins(config: pytest.Config) -> list[str]:
    """Installed plugins that speak of COMM_WORLD, which the reporter is not in. They count as the project's."""
    manager = config.pluginmanager
    return [
        manager.get_name(plugin) or ""
        for plugin, package in manager.list_plugin_distinfo()
        if "mpi" in re.split("[-_.]", package.project_name.lower())
    ]


def only_the_projects(config: pytest.Config, hook: str) -> Any:
    """The hook as conftests, and the plugins that they load, implement it."""
    manager, ranks_only = config.pluginmanager, mpi_plugins(config)
    named = [*config.option.plugins, *os.environ.get("PYTEST_PLUGINS", "").split(",")]
    installed = [one for one, _ in manager.list_plugin_distinfo() if manager.get_name(one) not in ranks_only]
    packages = {
        "_pytest",
        *(name.strip().partition(".")[0] for name in [__name__, *named, *map(_home, installed)]),
    }
    others = [one for one in manager.get_plugins() if one and _home(one).partition(".")[0] in packages]
    return manager.subset_hook_caller(hook, [one for one in others if not _home(one).endswith("conftest")])


def _home(plugin: Any) -> str:
    return str(getattr(plugin, "__module__", None) or getattr(plugin, "__name__", ""))
