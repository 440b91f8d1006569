"""`@pytest.mark.ranks`. Every pytest run loads this, so all else is imported once a rank test is found."""

import io
import os
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .crews import Crews

_FIXTURES = {"comm", "group", "tb_rank"}
_HELP = (
    "ranks(*counts, timeout=None, transport=None): run the test on each of these numbers of ranks, "
    "with the fixture group or comm."
)
SPAWNED_RANK = "tensorbaton-spawned-rank"
REPORTER = "tensorbaton-ranks"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tensorbaton").addoption
    add("--tb-mpiexec", metavar="PROGRAM", help="what starts MPI ranks (default: the one that fits mpi4py)")
    add(
        "--tb-ranks-timeout",
        type=float,
        default=120.0,
        metavar="SECONDS",
        help="the deadline of a rank test that sets none (default 120)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _HELP)


def runs_on_ranks(node: pytest.Item) -> bool:
    marker = _marker(node)
    return marker is not None and not marker.kwargs.get("once")


def _marker(node: pytest.Item) -> pytest.Mark | None:
    """A project that declares a `ranks` marker of its own keeps it, unless the test takes our fixtures."""
    marker = node.get_closest_marker("ranks")
    if marker is None:
        return None
    declared = (line for line in node.config.getini("markers") if line != _HELP)
    if not any(line.split(":")[0].split("(")[0].strip() == "ranks" for line in declared):
        return marker
    info: Any = getattr(node, "_fixtureinfo", None)
    for name in _FIXTURES.intersection(info.names_closure if info else ()):
        if all(one.func.__module__.startswith("tensorbaton_") for one in info.name2fixturedefs.get(name, ())):
            return marker
    return None


def crews_of(config: pytest.Config) -> "Crews | None":
    """Where tests marked `ranks(once=True)` find ranks. `None` in a run without rank tests."""
    return getattr(config.pluginmanager.get_plugin(REPORTER), "crews", None)


def _activate(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(REPORTER):
        from . import fixtures
        from .reporter import Reporter

        config.pluginmanager.register(fixtures, "tensorbaton-rank-fixtures")
        config.pluginmanager.register(Reporter(config), REPORTER)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if runs_on_ranks(metafunc.definition):
        from .marker import Wanted

        _activate(metafunc.config)
        try:
            wanted = Wanted.by(next(metafunc.definition.iter_markers("ranks")))
        except ValueError:
            return  # the test reports it, and the file's other tests still run
        wanted.parametrize(metafunc)


def pytest_itemcollected(item: pytest.Item) -> None:
    if _marker(item):
        _activate(item.config)


def without_xdist(config: pytest.Config) -> None:
    if hasattr(config.option, "numprocesses"):
        vars(config.option).update(numprocesses=0, dist="no", tx=[], distload=False)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    launched = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"} & os.environ.keys()
    if not launched or hasattr(config, "workerinput") or config.pluginmanager.has_plugin(SPAWNED_RANK):
        return (yield)
    under_launcher = _UnderLauncher(config)
    status: int = pytest.ExitCode.INTERNAL_ERROR
    try:
        status = yield
    except pytest.UsageError as error:
        if under_launcher.crew:
            print(f"ERROR: {error}", file=sys.stderr)
        status = pytest.ExitCode.USAGE_ERROR
        raise
    finally:
        if under_launcher.crew:
            under_launcher.crew.end(status)
    return status


class _UnderLauncher:
    """Under mpirun, waits for collection to tell whether the run has rank tests. If not, nothing changes."""

    def __init__(self, config: pytest.Config) -> None:
        from .launcher import given_launch

        self.crew: Any = None
        self._launch = given_launch()
        self._items: list[pytest.Item] = []
        self._held_back: tuple[Any, Any] | None = None
        if self._launch:
            config.pluginmanager.register(self, "tensorbaton-under-launcher")
            if config.getoption("numprocesses", None) or config.getoption("tx", None):
                from .probe import has_rank_tests

                # xdist's workers are not ranks, and only they would collect.
                if has_rank_tests(config):
                    without_xdist(config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, None, None]:
        terminal: Any = session.config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._launch and self._launch.rank:
            self._held_back = terminal._tw, terminal._tw._file
            terminal._tw._file = io.StringIO()
        return (yield)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._launch and (reporter := session.config.pluginmanager.get_plugin(REPORTER)):
            from . import given

            self.crew = reporter.crews.given = given.split(session, self._launch, self._items)
            self.crew.gather()
        self._release()
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._release()

    def _release(self) -> None:
        if self._held_back:
            (writer, file), self._held_back = self._held_back, None
            file.write(writer._file.getvalue())
            writer._file = file
