"""The pytest plugin in each side's processes. It runs the tests that the gate names, and times them in turns.

PYTEST_DONT_REWRITE
"""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import pytest
from pytest_benchmark.fixture import BenchmarkFixture
from pytest_benchmark.utils import safe_dumps

from tensorbaton_benchmarks.turns import OUTCOME, Ready, Turns
from tensorbaton_conformance.pytest_plugin import private
from tensorbaton_conformance.pytest_plugin.ranks.marker import SIZE_PARAMETER, runs_on_ranks, without_xdist
from tensorbaton_conformance.results import Outcome, Status
from tensorbaton_conformance.workers.agent import Agent, Rank

# What the project's settings may have turned on, and would keep a test from being timed, or distort it.
_OVERRIDDEN = {
    **dict.fromkeys(["benchmark_skip", "benchmark_disable", "benchmark_only", "usepdb", "trace"], False),
    **dict.fromkeys(["benchmark_json", "benchmark_save", "benchmark_autosave", "benchmark_cprofile"]),
    **dict.fromkeys(["benchmark_compare", "benchmark_compare_fail", "benchmark_histogram"], ()),
    "no_cov": True,
    "maxfail": 0,
}
_CHOOSING = ("keyword", "markexpr", "deselect")
_NARROWING = (*_CHOOSING, "ignore", "ignore_glob", "lf", "stepwise", "file_or_dir")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    early_config.known_args_namespace.cov_source = []  # pytest-cov starts before the options are final
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    without_xdist(config)
    vars(config.option).update(_OVERRIDDEN)
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, object, object]:
    """At its making, since a project's own fixture may wrap it, or use it before the test starts."""
    value = yield
    if isinstance(value, BenchmarkFixture) and not hasattr(value, "in_turns"):
        item, value.in_turns = request.node, True
        ranks, given = 1, item.callspec.params if hasattr(item, "callspec") else {}
        if runs_on_ranks(item):
            ranks = (
                given[SIZE_PARAMETER] if len(sizes := item.get_closest_marker("ranks").args) > 1 else sizes[0]
            )
        private.take_over_rounds(value, functools.partial(_plain, ranks), functools.partial(_pedantic, ranks))
    return value


def _plain(ranks: int, run: Callable[[int], float], timer: object, max_time: float) -> None:
    with Turns(Ready(ranks, max_time), timer) as turns:
        while calls := turns.wait():
            turns.time(calls, functools.partial(run, calls))


@contextlib.contextmanager
def _pedantic(ranks: int, timer: object, max_time: float) -> Iterator[Callable[..., Any]]:
    left = 0

    def timed(calls: int, run: Callable[[], Any]) -> Any:
        nonlocal left
        left = (left if left > 0 else turns.wait()) - calls
        return turns.time(calls, run)

    with Turns(Ready(ranks, max_time, counted=True), timer) as turns:
        yield timed


@dataclass(frozen=True)
class Collected:
    """What a session found."""

    cases: dict[str, Path] = field(default_factory=dict)
    """The benchmarks that it would run, each with its file."""
    deselected: list[str] = field(default_factory=list)
    errors: dict[Path, Outcome] = field(default_factory=dict)
    """The files and folders that failed or were skipped as a whole."""
    files: set[Path] = field(default_factory=set)
    """All that pytest looked into."""
    rootdir: Path = Path()
    patience: float = 1.0
    narrowed_by_settings: bool = False
    chosen_by_arguments: bool = False
    asked_for: list[Path] = field(default_factory=list)
    """The paths in all of which the arguments ask for tests."""


@dataclass
class Driver:
    """The program of a side's process: pytest, which waits for jobs where it would run its tests."""

    arguments: tuple[str, ...]
    tree: tuple[str, str] | None
    """The side's copy, and what it is a copy of. Ids are the same on both sides, even if they hold a path."""
    files: tuple[str, ...] = ()
    """To collect in place of those that the arguments name."""
    ignore_settings: bool = False
    """Whether to choose tests by the arguments alone."""

    current: ClassVar["Driver"]
    __name__ = "tensorbaton-gate"
    __hash__ = object.__hash__

    def __call__(self, connect: Callable[[], Agent]) -> int:
        Driver.current, self._connect, self._found = self, connect, Collected()
        self._seen: list[pytest.Item] = []
        self._reports: list[pytest.TestReport] = []
        sys.path.append(os.getcwd())  # for projects that are tested with `python -m pytest`
        sys.argv[:] = ["pytest", *self.arguments]
        # Rewriting assertions would import the modules of plugins behind the back of the side's import hook.
        pytest.main(["-p", __name__, "--assert=plain", *self.arguments], plugins=[self])
        atexit._run_exitfuncs()
        return 0

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        given, option = vars(private.only_arguments(config)), vars(config.option)
        narrowing = {
            name: given[name] for name in _NARROWING if (given.get(name) or 0) != (option.get(name) or 0)
        }
        ignoring = given["ignore"] or given["ignore_glob"]
        self._found = replace(
            self._found,
            rootdir=config.rootpath,
            patience=option.get("tb_patience", 1.0),
            narrowed_by_settings=bool(narrowing),
            chosen_by_arguments=any(map(given.get, _CHOOSING)),
            asked_for=[] if ignoring else [Path(one).absolute() for one in given["file_or_dir"] or ["."]],
        )
        if self.ignore_settings:
            option.update(narrowing)
            if "file_or_dir" in narrowing:
                config.args = given["file_or_dir"] or [os.getcwd()]
        if self.files:
            config.args = list(self.files)
        return (yield)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if "benchmark" in getattr(item, "fixturenames", ()):
            self._seen.append(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._found.files.add(collector.path)
        if not report.passed:
            self._found.errors[collector.path] = _outcome(report, "it to be collected")
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if sys.exc_info()[0] is None:
            chosen, seen = set(session.items), set(self._seen)
            self._items = {self._id(item): item for item in session.items if item in seen}
            self._found.cases.update({id: item.path for id, item in self._items.items()})
            self._found.deselected.extend(self._id(item) for item in self._seen if item not in chosen)
            self._connect().serve()
        session.items, session.testsfailed = [], 0
        return (yield)

    def _id(self, item: Any) -> str:
        if getattr(item, "module", sys).__name__ == "tensorbaton_benchmarks.test_cases":
            return str(item.callspec.id)
        return self._lasting(item.nodeid)

    def _lasting(self, text: str) -> str:
        return text.replace(*self.tree) if self.tree else text

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def run(self, id: str, next_id: str | None) -> Outcome:
        item, self._reports = self._items[id], []
        private.tear_down(item.session, item)  # the item that was announced as the next may have been dropped
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=self._items.get(next_id or ""))
        except pytest.exit.Exception as error:
            return Outcome(Status.NOT_RUN, seen=error.msg, undecided=True)
        entries = [{**one.as_dict(stats=False), "fullname": id} for one in private.timings(item.config)]
        private.timings(item.config).clear()
        endings = [_outcome(report, "the test to pass") for report in self._reports if not report.passed]
        endings.sort(key=lambda outcome: not outcome.status.is_failure)
        own: Any = dict(item.user_properties).get(OUTCOME)
        if endings:
            return own if own and own.status is not Status.PASSED else endings[0]
        return Outcome(
            Status.PASSED, value=self._lasting(safe_dumps(entries[-1], skipkeys=True)) if entries else None
        )


def collected(rank: Rank) -> Collected:
    return Driver.current._found


def run_case(id: str, next_id: str | None, rank: Rank) -> Outcome:
    """The value of a pass is the case's entry in a benchmark file, as JSON and without its statistics.

    An `undecided` outcome means that pytest was told to exit.
    """
    return Driver.current.run(id, next_id)


def _outcome(report: pytest.TestReport | pytest.CollectReport, expected: str) -> Outcome:
    if hasattr(report, "wasxfail"):
        return Outcome(Status.NOT_RUN, seen=f"it is expected to fail: {report.wasxfail}".removesuffix(": "))
    if isinstance(report.longrepr, tuple):
        return Outcome(Status.NOT_RUN, seen=report.longrepr[2].removeprefix("Skipped: "))
    text = report.longreprtext
    errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
    seen = getattr(getattr(report.longrepr, "reprcrash", None), "message", "") or "".join(errors[-1:]) or text
    return Outcome(Status.FAILED, expected, seen.strip().partition("\n")[0][:1000], text[-50_000:])
