"""The program of a rank that the reporter starts."""

import atexit
import ctypes
from collections.abc import Callable, Generator
from dataclasses import dataclass

import pytest

from ...workers.agent import Agent, running_mpi
from ...workers.launcher import taking_place
from ...workers.tree import flush_output
from .marker import without_xdist
from .session import RankSession


@dataclass(frozen=True)
class Pytest:
    """pytest with the user's arguments, narrowed to one file if that is given."""

    starts_mpi_itself = True
    arguments: tuple[str, ...]
    file: str | None

    def __call__(self, connect: Callable[[], Agent]) -> int:
        session = RankSession(connect)
        with taking_place():
            status = pytest.main(list(self.arguments), plugins=[session, _Narrowing(session, self.file)])
        # Python's own exit would wait for threads that a test has left.
        atexit._run_exitfuncs()
        if mpi := running_mpi():
            mpi.Finalize()
        flush_output()
        # MPICH signs off from its launcher in a C exit handler. Without that, the other ranks are killed.
        return int(ctypes.PyDLL(None).exit(int(status)))


class _Narrowing:
    def __init__(self, session: RankSession, file: str | None) -> None:
        self._session = session
        self._file = file

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        # Or pytest-cov would erase what others have counted.
        early_config.known_args_namespace.cov_append = True
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        without_xdist(config)
        self._session.join(config)
        if self._file:
            config.args, config.option.pyargs = [self._file], False
        return (yield)
