"""The pytest session inside a rank: it runs the items that the reporter names, and reports only to it."""

import atexit
import ctypes
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Generator
from dataclasses import dataclass
from os import _exit  # the real one, which ranks under mpirun replace
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import pytest

from ...workers.agent import Agent, Rank
from ...workers.tree import flush_output
from .. import private
from .fixtures import CURRENT, FAILED
from .marker import RANK_SESSION, SPAWNED_RANK, without_xdist


def item_key(item: pytest.Item) -> tuple[str, ...]:
    """Unlike a node id, it depends neither on pytest's arguments nor on where a host keeps the file."""
    inside = (
        node.name
        for node in item.listchain()
        if not isinstance(node, pytest.File | pytest.Directory | pytest.Session)
    )
    return item.path.name, *inside


@dataclass(frozen=True)
class ItemJob:
    key: tuple[str, ...]
    path: Path
    transport: str | None
    keep: int
    """How many of the item's ancestors, whose fixtures then live on, the next item shares."""
    temporary: Path | None

    def __call__(self, rank: Rank) -> dict[str, Any] | None:
        return RankSession.current.run(self, rank)


class RankSession:
    current: ClassVar["RankSession"]

    def __init__(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        self._session = session
        self._config = config = session.config
        self._items = items
        self._running: tuple[pytest.Item, Rank] | None = None
        self._timing: dict[str, Any] | None = None
        self.collection_errors = ""
        RankSession.current = self
        config.option.usepdb = config.option.trace = False
        config.pluginmanager.register(self, RANK_SESSION)
        silence_terminal(config)

    def serve_and_exit(self, agent: Agent) -> NoReturn:
        """Leaves without pytest's ending, in which plugins write the files that only the reporter may write."""
        try:
            status = agent.serve()
            private.tear_down(self._session, None)
            private.unconfigure(self._config)
            atexit._run_exitfuncs()
            finalize_mpi()
            flush_output()
            # MPICH signs off from its launcher in a C exit handler. Without that, the other ranks are killed.
            ctypes.PyDLL(None).exit(status)
        except Exception:
            traceback.print_exc()
        finally:
            exit_now(pytest.ExitCode.INTERNAL_ERROR)

    def run(self, job: ItemJob, rank: Rank) -> dict[str, Any] | None:
        found = [item for item in self._items if item_key(item) == job.key]
        if not found:
            raise LookupError(
                f"rank {rank.rank} did not collect {job.key[-1]}: every process must collect the same tests\n"
                + self.collection_errors
            )
        item = max(found, key=lambda one: one.path == job.path)
        if job.temporary:  # left to itself, each rank would empty the folder that --basetemp names
            folder = job.temporary / f"rank{rank.rank}"
            folder.mkdir(parents=True, exist_ok=True)
            private.set_temporary_folder(self._config, folder)
        item.stash[CURRENT], item.stash[FAILED] = (rank, job.transport), False
        self._running, self._timing = (item, rank), None
        private.tear_down(self._session, item)  # this rank may have sat out the last items
        next_item = item.listchain()[job.keep - 1] if job.keep else None
        item.ihook.pytest_runtest_protocol(item=item, nextitem=next_item)
        self._running = None
        return self._timing

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        fixtures = getattr(item, "funcargs", {})
        benchmark: Any = fixtures.get("benchmark")
        if not any(kind.__name__ == "BenchmarkFixture" for kind in type(benchmark).__mro__):
            return (yield)
        # All ranks see the slowest one's times, and so calibrate to the same number of rounds.
        rank, group = item.stash[CURRENT][0], fixtures.get("group")
        line_up = getattr(group, "barrier", rank.meet) if rank.comm is None else rank.own_comm().Barrier
        private.synchronise_rounds(benchmark, line_up, lambda seconds: max(rank.gather(seconds)))
        benchmark.extra_info.setdefault("ranks", rank.size)
        benchmark.extra_info.setdefault("oversubscribed", rank.oversubscribed())
        if isinstance(transport := getattr(group, "transport", None), str):
            benchmark.extra_info.setdefault("transport", transport)
        yield
        if benchmark.stats:
            # The reporter has its own node id and parameters, which need not pickle.
            self._timing = {**benchmark.stats.as_dict(), "params": None}
            if self._timing["fullname"] == item.nodeid:
                del self._timing["fullname"]
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        assert self._running is not None
        item, rank = self._running
        failed = report.failed or (report.skipped and hasattr(report, "wasxfail"))
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        # A subtest's failure is no reason to hurry the other ranks: this one goes on too.
        rank.post(("report", data), failed and type(report) is pytest.TestReport)
        item.stash[FAILED] |= failed

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if self._running:
            seen = warning_message
            self._running[1].post(
                ("warning", (seen.category.__name__, str(seen.message), seen.filename, seen.lineno))
            )


def finalize_mpi() -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        mpi.Finalize()


def exit_now(status: int) -> NoReturn:
    flush_output()
    _exit(status)


def silence_terminal(config: pytest.Config) -> None:
    private.swap_terminal(config, nowhere := open(os.devnull, "w"))  # noqa: SIM115
    config.add_cleanup(nowhere.close)


class _Collector:
    """Turns a pytest run with the user's arguments into a rank."""

    __name__ = SPAWNED_RANK  # pytest registers a plugin under this

    def __init__(self, connect: Callable[[], Agent], file: str) -> None:
        self._connect = connect
        self._file = file
        self._items: list[pytest.Item] = []
        self._errors = ""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        without_xdist(config)
        config.args, config.option.pyargs = [self._file], False
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        silence_terminal(session.config)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._errors += report.longreprtext

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        rank_session = RankSession(session, self._items)
        rank_session.collection_errors = self._errors
        rank_session.serve_and_exit(self._connect())
        yield


@dataclass(frozen=True)
class Collection:
    """The program of a rank that the reporter starts: pytest with the user's arguments, narrowed to one file."""

    arguments: tuple[str, ...]
    file: str

    def __call__(self, connect: Callable[[], Agent]) -> int:
        """Returns only if pytest could not start."""
        return pytest.main(list(self.arguments), plugins=[_Collector(connect, self.file)]) or 1
