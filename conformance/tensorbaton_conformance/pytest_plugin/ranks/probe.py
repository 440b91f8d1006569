"""Tells whether a pytest run has rank tests, by collecting it in a process outside the launcher's job."""

import os
import subprocess
import sys
from collections.abc import Generator

import pytest

from ...workers import launcher
from .marker import REPORTER, without_xdist

_FOUND = 77


def has_rank_tests(config: pytest.Config) -> bool:
    invocation = config.invocation_params
    probe = subprocess.run(
        [sys.executable, "-P", "-m", __name__, *map(str, invocation.args)],
        cwd=invocation.dir,
        env={**launcher.environment_without_launcher(), "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=600,
    )
    return probe.returncode == _FOUND


class _Probe:
    def pytest_plugin_registered(self, plugin_name: str) -> None:
        if plugin_name == REPORTER:
            _leave(_FOUND)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        without_xdist(config)
        return (yield)

    def pytest_collection_finish(self) -> None:
        _leave(0)


def _leave(status: int) -> None:
    """Before any plugin writes its files."""
    launcher.remove(launcher.mpi_files(os.getpid()))
    os._exit(status)


if __name__ == "__main__":
    pytest.main(sys.argv[1:], plugins=[_Probe()])
