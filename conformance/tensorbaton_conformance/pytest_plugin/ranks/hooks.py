"""The hooks that every pytest run gets. All else is imported once a rank test or a launcher is found."""

import io
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, TextIO

import pytest

from ...workers import unsupported_system
from ...workers.launcher import Launch, given_launch
from .. import private
from .marker import REPORTER, SPAWNED_RANK, Wanted, ranks_marker, runs_on_ranks, without_xdist

if TYPE_CHECKING:
    from ...workers.pool import RankPool


def pool_of(config: pytest.Config) -> "RankPool | None":
    """Where tests marked `ranks(once=True)` find ranks. `None` in a run without rank tests."""
    return getattr(config.pluginmanager.get_plugin(REPORTER), "pool", None)


def _activate(config: pytest.Config) -> None:
    if problem := unsupported_system():
        pytest.exit(problem)
    if not config.pluginmanager.has_plugin(REPORTER):
        from . import fixtures
        from .reporter import Reporter

        config.pluginmanager.register(fixtures, "tensorbaton-rank-fixtures")
        config.pluginmanager.register(Reporter(config), REPORTER)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if runs_on_ranks(metafunc.definition):
        _activate(metafunc.config)
        try:
            wanted = Wanted.by(next(metafunc.definition.iter_markers("ranks")))
        except ValueError:
            return  # the test reports it, and the file's other tests still run
        wanted.parametrize(metafunc)


def pytest_itemcollected(item: pytest.Item) -> None:
    if ranks_marker(item):
        _activate(item.config)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    launch = given_launch()
    if not launch or hasattr(config, "workerinput") or config.pluginmanager.has_plugin(SPAWNED_RANK):
        return (yield)
    under_launcher = _UnderLauncher(config, launch)
    status: int = pytest.ExitCode.INTERNAL_ERROR
    try:
        status = yield
    except pytest.UsageError as error:
        if under_launcher.ranks:
            print(f"ERROR: {error}", file=sys.stderr)
        status = pytest.ExitCode.USAGE_ERROR
        raise
    finally:
        if under_launcher.ranks:
            under_launcher.ranks.end(status)
    return status


class _UnderLauncher:
    """Under mpirun, waits for collection to tell whether the run has rank tests. If not, nothing changes."""

    def __init__(self, config: pytest.Config, launch: Launch) -> None:
        self.ranks: Any = None
        self._config = config
        self._launch = launch
        self._items: list[pytest.Item] = []
        self._held_back = io.StringIO()
        self._terminal: TextIO | None = None
        config.pluginmanager.register(self, "tensorbaton-under-launcher")
        if config.getoption("numprocesses", None) or config.getoption("tx", None):
            from .probe import has_rank_tests

            if has_rank_tests(config):  # xdist's workers are not ranks, and only they would collect
                without_xdist(config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        if self._launch.rank:
            self._terminal = private.swap_terminal(self._config, self._held_back)
        return (yield)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if pool := pool_of(self._config):
            from . import given

            self.ranks = pool.given = given.split(session, self._launch, self._items)
            self.ranks.gather()
        self.pytest_sessionfinish()
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """Shows what was held back."""
        if self._terminal:
            self._terminal.write(self._held_back.getvalue())
            private.swap_terminal(self._config, self._terminal)
            self._terminal = None
