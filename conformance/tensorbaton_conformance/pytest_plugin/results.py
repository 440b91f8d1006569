"""Gathers the checks' results from pytest's reports, wherever they ran, and concludes the run."""

import os
import shlex
from collections.abc import Generator, Iterable
from typing import Any

import pytest

from .options import options_of

RECORD = pytest.StashKey[dict[str, Any]]()
"""What an item knows of the run: some fields of a `CheckSession`, as plain data. It travels in the item's report."""

_NARROWING = ("-k", "-m", "--deselect", "--lf", "--last-failed", "--sw", "--stepwise")


class ResultsPlugin:
    """It does nothing in a run without checks."""

    NAME = "tensorbaton-results"

    def __init__(self, config: pytest.Config) -> None:
        self.collected: list[str] = []
        """The ids that our own options select, once the checks have been collected."""
        self._config = config
        self._records: list[dict[str, Any]] = []
        self._summary: list[str] = []

    def pytest_sessionstart(self) -> None:
        option = self._config.option
        if not hasattr(self._config, "workerinput") and not option.collectonly:
            for path in filter(None, (option.tb_json, option.tb_bench_json)):
                from ..files import RUN_FILE, make_way

                try:
                    make_way(path, RUN_FILE)
                except (OSError, ValueError) as error:
                    raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and RECORD in item.stash:
            vars(report)["tensorbaton"] = item.stash[RECORD]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if record := getattr(report, "tensorbaton", None):
            self._records.append(record)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.collected = self.collected or getattr(node, "workeroutput", {}).get(self.NAME, [])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config, status = self._config, session.exitstatus
        if hasattr(config, "workeroutput"):
            config.workeroutput[self.NAME] = self.collected
        elif (
            config.option.collectonly
            or config.getoption("setuponly", False)
            or status == pytest.ExitCode.USAGE_ERROR
        ):
            return
        elif self._records or config.option.tb_json or config.option.tb_require or self._narrowed_unasked():
            session.exitstatus = self._conclude(interrupted=status == pytest.ExitCode.INTERRUPTED) or status

    def _narrowed_unasked(self) -> bool:
        return bool(self.collected) and narrowed_unasked(self._config)

    def _conclude(self, interrupted: bool) -> int:
        import msgspec

        from ..conclusion import CheckSession, listed, remarks, steered_files
        from ..files import write_output
        from ..results import Result, tally

        run, results = CheckSession(options_of(self._config)), dict[str, Result]()
        for record in self._records:
            part = msgspec.convert({**record, "options": {}}, CheckSession)
            run.description, run.device = run.description or part.description, run.device or part.device
            run.error = run.error or part.error
            for result in part.results:  # a plugin that reruns a test does not undo its failure
                if result.id not in results or not results[result.id].status.is_failure:
                    results[result.id] = result
        run.results = list(results.values())
        run.error = run.error or ("the run was interrupted" if interrupted else None)
        if not run.error and (missing := [id for id in self.collected if id not in results]):
            if any(result.status.is_failure for result in run.results):  # as with -x
                run.notices.append(f"pytest did not run {listed(missing, 3)}")
            elif self._narrowed_unasked():
                advice = "Choose checks with --tb-only, or with pytest's arguments and not its settings"
                run.complaints.append(f"pytest did not run {listed(missing)}. {advice}")
            else:
                run.notices.append(f"pytest's arguments left out {listed(missing, 3)}")
        file, status = run.conclude()
        if self._config.option.tb_json:
            write_output(self._config.option.tb_json, file.as_json())
        self._summary = [f"checked {', '.join(file.files)}"] if file.files else []
        if file.error:
            self._summary.append(f"broken run: {file.error}")
        else:
            self._summary += [f"{file.implementation}: {tally(file.checks)}", *remarks(file)]
            self._summary += filter(None, [steered_files(file)])
        return status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._summary:
            terminalreporter.section("tensorbaton")
            terminalreporter.line("\n".join(self._summary))


def narrowed_unasked(config: pytest.Config) -> bool:
    """Whether a test that was collected and did not run was left out by something other than the arguments."""
    settings = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    return _narrows(settings) or not _narrows(config.invocation_params.args)


def _narrows(arguments: Iterable[object]) -> bool:
    return any(word.startswith(_NARROWING) or "::" in word for word in map(str, arguments))
