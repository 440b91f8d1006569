"""The pytest session inside a rank: it runs the jobs that the reporter sends, and reports only to it."""

import contextlib
import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import pytest

from ...mpi_rules.installing import install_on_import
from ...workers import agent, launcher
from ...workers.agent import Agent, Rank
from .. import private
from ..results import ResultsPlugin
from . import checking, running
from .debugger import Debugger
from .entries import Entry, Name, entries_of
from .marker import RANK_SESSION
from .project import only_the_projects
from .running import RUNNING, SESSION_COMM, Running


@dataclass(frozen=True)
class Call:
    """A job: a method of the rank's session."""

    starts_mpi_itself = True
    method: str
    argument: Any = None

    def __call__(self, everyone: Rank) -> Any:
        everyone.agent.keeps_mpi_going = True
        checking.switch(True)
        try:
            return getattr(RankSession.current, self.method)(everyone, self.argument)
        finally:
            checking.switch(False)  # other jobs are the kit's own checks and benchmark cases


@dataclass
class Collected:
    entries: list[Entry] = field(default_factory=list)
    selected: list[int] = field(default_factory=list)
    """Places in `entries`, in the order in which they are to run."""
    checks: list[str] = field(default_factory=list)
    imported_mpi: bool = False


@dataclass(frozen=True)
class Order:
    """To run one test. All the ranks get it, and those beyond `size` only keep their fixtures in step."""

    names: list[Name | None]
    """By rank."""
    following: list[Name | None] | None
    """The same of the next test. `None` if there is none, so that all fixtures end."""
    size: int
    marked: bool
    comm: bool
    check: bool
    transport: str | None
    temporary: Path | None
    seed: int


class RankSession:
    current: ClassVar["RankSession"]

    def __init__(self, connect: Callable[[], Agent]) -> None:
        self._connect = connect
        self._items: list[pytest.Item] = []
        self._by_name: dict[Name, pytest.Item] = {}
        self._collected = Collected()
        self._warnings: list[tuple[str, str, str, int]] = []
        self._timing: dict[str, Any] | None = None
        self._checking = checking.Checking()
        self.is_connected = self.serving = self._saw_mpi = self._unlinked = False
        self.__name__ = RANK_SESSION  # pytest registers a plugin under this
        RankSession.current = self
        install_on_import()

    def join(self, config: pytest.Config) -> None:
        """Before pytest is configured."""
        self._config, self._debugger = config, Debugger(config)
        for plugin in (running, self._checking, self._debugger):
            config.pluginmanager.register(plugin)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, None, None]:
        self._session = session
        private.swap_terminal(self._config, nowhere := open(os.devnull, "w"))  # noqa: SIM115
        self._config.add_cleanup(nowhere.close)
        # There plugins write the files that only the reporter may write. The project's own have their turn in `end`.
        self._finish_hook = self._config.hook.pytest_sessionfinish
        vars(self._config.hook)["pytest_sessionfinish"] = _Silenced(self._finish_hook)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        self._agent, self.is_connected = self._connect(), True
        if (status := self._agent.serve_one()) is not None:
            pytest.exit("the reporter is done", status)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> NoReturn:
        self.serving = True
        status = self._agent.serve()
        self.serving = False
        private.tear_down(self._session, None)
        pytest.exit("the reporter is done", status)

    # The jobs

    def collect(self, everyone: Rank, seeds: dict[str, Any]) -> Collected:
        config, collected = self._config, self._collected
        self._name = everyone.name
        vars(config.option).update(seeds)
        if randomly := config.pluginmanager.get_plugin("randomly"):  # it has seeded `random` already
            config.pluginmanager.subset_hook_caller(
                "pytest_sessionstart", config.pluginmanager.get_plugins() - {randomly}
            )(session=self._session)
        self._everyone = everyone
        with self._passing_on_exits(everyone), self._debugger.serving(everyone):
            self._session.perform_collect()
            self._check_world()
            # A plugin may have added items of its own.
            items = list(dict.fromkeys([*self._items, *self._session.items]))
            collected.entries = entries_of(items)
            self._by_name = {entry.name: item for entry, item in zip(collected.entries, items, strict=True)}
            places = {item: place for place, item in enumerate(items)}
            collected.selected = [places[item] for item in self._session.items]
            collected.checks = getattr(config.pluginmanager.get_plugin(ResultsPlugin.NAME), "collected", [])
        collected.imported_mpi = "mpi4py.MPI" in sys.modules
        private.save_coverage(config)
        return collected

    def run(self, everyone: Rank, order: Order) -> dict[str, Any] | None:
        config, self._everyone, self._order, self._timing = self._config, everyone, order, None
        name = order.names[everyone.rank]
        item = self._by_name.get(name) if name else None
        following: Any = None
        if order.following and item:
            # Fixtures must end on all ranks at once. If only some have the next test, they end before a later one.
            upcoming = order.following[everyone.rank]
            following = self._by_name[upcoming] if upcoming and all(order.following) else item.parent
        takes_part = item is not None and everyone.rank < order.size
        if self._saw_mpi and not self._unlinked:
            self._unlinked = True
            agent.unlink_mpi_files()
        if order.temporary:  # left to itself, each rank would empty the folder that --basetemp names
            (folder := order.temporary / f"rank{everyone.rank}").mkdir(parents=True, exist_ok=True)
            private.set_temporary_folder(config, folder)
        with self._passing_on_exits(everyone), contextlib.ExitStack() as stack:
            stack.callback(self._post_warnings)
            stack.callback(private.save_coverage, config)
            rank = Rank(everyone.agent, order.size, everyone.name, self._new_comm(everyone, order))
            if not takes_part:
                everyone.note("ending", f"takes no part in a test on {order.size}: use comm, not COMM_WORLD")
            unbuffered = config.option.tb_unbuffered
            stack.enter_context(
                self._checking.around(item or self._session, everyone, order.check, unbuffered)
            )
            if item is None:
                return None
            config.stash[RUNNING] = Running(item, rank, order.transport, order.temporary, self._name)
            stack.callback(config.stash.__delitem__, RUNNING)
            stack.enter_context(self._debugger.serving(everyone))
            if order.marked:
                stack.enter_context(private.without_mpi_pytest())
            self._end_other_fixtures(item, order.size)
            if takes_part:
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            else:
                self._sit_out(item, following)
            self._check_world()
        return self._timing

    def start_mpi(self, everyone: Rank, nothing: None) -> None:
        with self._passing_on_exits(everyone):
            agent.start_mpi(everyone.size)

    def lasting_state(self, everyone: Rank, nothing: None) -> tuple[dict[str, int], bool]:
        return checking.lasting_state()

    def end_fixtures(self, everyone: Rank, nothing: None) -> None:
        private.tear_down(self._session, None)
        private.save_coverage(self._config)

    def end(self, everyone: Rank, status: int) -> tuple[int, str]:
        """The exit status and the summary, as the project's own hooks have them."""
        config, session, summary = self._config, self._session, io.StringIO()
        self._everyone, session.exitstatus = everyone, status
        private.tear_down(session, None)
        private.swap_terminal(config, summary)
        os.chdir(session.startpath)
        try:
            with private.replaced(config.hook, "pytest_sessionfinish", self._finish_hook):
                only_the_projects(config, "pytest_sessionfinish")(session=session, exitstatus=status)
            if (terminal := config.pluginmanager.get_plugin("terminalreporter")) and everyone.rank == 0:
                hook = only_the_projects(config, "pytest_terminal_summary")
                hook(terminalreporter=terminal, exitstatus=status, config=config)
        except pytest.exit.Exception as leaving:
            session.exitstatus = session.exitstatus if leaving.returncode is None else leaving.returncode
        self._post_warnings()
        return int(session.exitstatus), summary.getvalue()

    # Their parts

    @contextlib.contextmanager
    def _passing_on_exits(self, everyone: Rank) -> Iterator[None]:
        try:
            yield
        except pytest.exit.Exception as leaving:
            everyone.post(("exit", (leaving.msg, leaving.returncode)), failed=True)
        except KeyboardInterrupt:
            everyone.post(("exit", (f"rank {everyone.rank} was interrupted", None)), failed=True)
        except (pytest.UsageError, launcher.WrongLauncher) as error:
            everyone.post(
                ("exit", ("\n".join(map(str, error.args)), pytest.ExitCode.USAGE_ERROR)), failed=True
            )

    def _check_world(self) -> None:
        """Ranks that each take themselves for the whole world would pass most tests."""
        if not self._saw_mpi and self._agent.launched and agent.running_mpi():
            self._saw_mpi = True
            agent.check_world(self._agent.launched)

    def _new_comm(self, everyone: Rank, order: Order) -> Any:
        if not (order.comm and everyone.rank < order.size):
            return None
        with checking.unchecked():
            comm = everyone.agent.new_communicator(order.size)
        checking.adopt(comm, "comm", everyone.name, for_one_test=True)
        return comm

    def _end_other_fixtures(self, item: pytest.Item, size: int) -> None:
        private.tear_down(self._session, item)  # the test that was to follow may have been skipped
        made_for, request = self._config.stash.get(SESSION_COMM, (size, None))
        if made_for != size and "session_comm" in getattr(item, "fixturenames", ()):
            private.end_fixture(request)

    def _sit_out(self, item: pytest.Item, following: pytest.Item | None) -> None:
        """Fixtures that all ranks share may begin or end here, and call collectives when they do."""
        shared = private.lasting_automatic_fixtures(item)
        if "session_comm" in getattr(item, "fixturenames", ()):
            shared = []
        with private.replaced(item, "fixturenames", shared):
            # pytest keeps a fixture's error, and gives it to the first test here that needs the fixture.
            with contextlib.suppress(Exception, pytest.skip.Exception, pytest.fail.Exception):
                item.ihook.pytest_runtest_setup(item=item)
            item.ihook.pytest_runtest_teardown(item=item, nextitem=following)

    def _post_warnings(self) -> None:
        while self._warnings:
            self._everyone.post(("warning", self._warnings.pop(0)))

    # What pytest says meanwhile

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
            self._everyone.post(("collection", data))
        if report.failed:  # the others may be waiting for this rank in a collective
            self._everyone.note("hurry")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if RUNNING not in self._config.stash:
            return (yield)
        rank = self._config.stash[RUNNING].rank
        fixtures = getattr(item, "funcargs", {})
        benchmark: Any = fixtures.get("benchmark")
        timed = any(kind.__name__ == "BenchmarkFixture" for kind in type(benchmark).__mro__)
        if expected := private.expected_failure(item):
            rank.note("xfail", expected)
        with contextlib.ExitStack() as stack:
            if rank.size > 1 and "hypothesis" in sys.modules:
                from .examples import in_step

                stack.enter_context(in_step(item, rank, self._order.seed))
            if timed and self._order.marked:
                _time_together(benchmark, rank, fixtures.get("group"))
            elif timed:
                stack.enter_context(checking.unchecked())
            yield
        if timed and benchmark.stats:
            from pytest_benchmark.utils import safe_dumps

            self._timing = benchmark.stats.as_dict()
            self._timing["params"] = json.loads(safe_dumps(self._timing["params"]))  # they need not pickle
            if self._timing["fullname"] == item.nodeid:  # the reporter has its own
                del self._timing["fullname"]
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and hasattr(call.excinfo.value, "consequence"):
            vars(report)["consequence"] = True
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test, whole = self._config.stash[RUNNING], type(report) is pytest.TestReport
        expected = report.skipped and hasattr(report, "wasxfail")
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        # A subtest's failure is no reason to hurry the other ranks: this one goes on too.
        test.rank.post(("report", data), whole and (report.failed or (expected and self._order.marked)))
        test.failed |= report.failed or expected
        if whole and not report.passed:
            test.rank.note("ending", "has failed" if test.failed else "has skipped the test")
        if whole and expected:
            test.rank.note("hurry")
        if whole and (report.when == "call" or not report.passed):
            test.rank.note("tearing down")

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when != "config":
            seen = warning_message
            self._warnings.append((seen.category.__name__, str(seen.message), seen.filename, seen.lineno))

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> bool | None:
        """Its signal is not handled inside MPI, so the reporter keeps that time too."""
        if self._debugger.expected:
            return True
        self._everyone.note("timer", settings.timeout)
        return None

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self._everyone.note("timer", None)


class _Silenced:
    """A hook that plugins can still register for, and whose call does nothing."""

    def __init__(self, hook: Any) -> None:
        self._hook = hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hook, name)

    def __call__(self, **arguments: object) -> None:
        pass


def _time_together(benchmark: Any, rank: Rank, group: Any) -> None:
    """All ranks see the slowest one's times, and so calibrate to the same number of rounds."""
    with checking.unchecked():
        line_up = getattr(group, "barrier", rank.meet) if rank.comm is None else rank.own_comm().Barrier
    private.synchronise_rounds(
        benchmark, line_up, lambda seconds: max(rank.gather(seconds)), checking.unchecked
    )
    benchmark.extra_info.setdefault("ranks", rank.size)
    benchmark.extra_info.setdefault("oversubscribed", rank.oversubscribed())
    if isinstance(transport := getattr(group, "transport", None), str):
        benchmark.extra_info.setdefault("transport", transport)
