"""`-- ARGUMENTS`: hands the run over to pytest, the other front of the same runner."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from tensorbaton_conformance.options import Options
from tensorbaton_conformance.pytest_plugin.options import as_arguments
from tensorbaton_conformance.results import ExitStatus


class _InternalErrorWatch:
    seen = False

    def pytest_internalerror(self) -> None:
        self.seen = True  # its status is the one that we use for an undecided run


def own_arguments(package: str, options: Options) -> list[str]:
    """pytest's arguments for our checks or cases. It also drops the variables that are meant for the user's tests."""
    for name in [name for name in os.environ if name.startswith(("PYTEST_ADDOPTS", "PYTEST_XDIST_"))]:
        del os.environ[name]
    own = ["-c", str(Path(__file__).with_name("pytest.ini")), "--rootdir=.", "--assert=plain", package]
    return [*own, *as_arguments(options)]


def run_pytest(package: str, options: Options, arguments: Sequence[str]) -> int:
    status = pytest.main([*own_arguments(package, options), *arguments], [watch := _InternalErrorWatch()])
    return ExitStatus.BROKEN if status > ExitStatus.UNDECIDED or watch.seen else status
