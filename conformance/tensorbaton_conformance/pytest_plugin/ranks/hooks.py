"""The hooks that every pytest run gets. All else is imported once a rank test or a launcher is found.

PYTEST_DONT_REWRITE
"""

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from ...workers import launcher, unsupported_system
from .marker import (
    RANK_SESSION,
    REPORTER,
    Wanted,
    asks_for_checks,
    ranks_marker,
    runs_on_ranks,
    without_xdist,
)

if TYPE_CHECKING:
    from ...workers.pool import RankPool

_NO_RANKS = pytest.StashKey[str]()
_ONLY_LISTING = (
    "collectonly",
    "showfixtures",
    "show_fixtures_per_test",
    "help",
    "version",
    "markers",
    "cacheshow",
)


def pool_of(config: pytest.Config) -> "RankPool | None":
    """Where tests marked `ranks(once=True)` find ranks. `None` in a run without rank tests."""
    return getattr(config.pluginmanager.get_plugin(REPORTER), "pool", None)


def _activate(config: pytest.Config) -> None:
    if problem := unsupported_system():
        pytest.exit(problem)
    from . import fixtures

    manager = config.pluginmanager
    if not manager.is_registered(fixtures):
        manager.register(fixtures, "tensorbaton-rank-fixtures")
    if not (manager.has_plugin(REPORTER) or manager.has_plugin(RANK_SESSION)):
        from .reporter import Reporter

        manager.register(Reporter(config), REPORTER)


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


def _new_launch() -> launcher.Launch | None:
    launch = launcher.given_launch()
    return launch if launch and not unsupported_system() and not launcher.place_is_taken() else None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    if _new_launch():  # a conftest may make communicators
        from ...mpi_rules.installing import install_on_import

        install_on_import()


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    option = config.option
    if (option.tb_debug_rank or 0) < 0:
        raise pytest.UsageError("--tb-debug-rank must be 0 or more")
    if option.tb_ranks_timeout is not None and not option.tb_ranks_timeout > 0:
        raise pytest.UsageError("--tb-ranks-timeout must be above 0 seconds")
    launch = _new_launch()
    if not launch or hasattr(config, "workerinput") or any(map(vars(option).get, _ONLY_LISTING)):
        return (yield)
    from . import given

    if problem := given.why_not(launch):
        config.stash[_NO_RANKS] = problem
    else:
        without_xdist(config)  # its workers cannot be ranks
        given.be_rank(config, launch)
    with launcher.taking_place():
        return (yield)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Where the launcher's processes cannot be joined, each goes on alone, unless something needs ranks."""
    config = session.config
    if (problem := config.stash.get(_NO_RANKS, "")) and (pool_of(config) or asks_for_checks(config)):
        raise pytest.UsageError(problem)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if asks_for_checks(config) and not getattr(pool_of(config), "given", None):
        terminalreporter.line(
            "There is no launcher, so only tests marked ranks were checked against MPI's rules."
        )
    if (problem := config.stash.get(_NO_RANKS, "")) and "mpi4py.MPI" in sys.modules:
        terminalreporter.line(f"WARNING: {problem}", yellow=True)
