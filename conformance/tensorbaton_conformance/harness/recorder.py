"""Gathers results from pytest's reports, wherever the checks ran, and concludes the run."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .conclusion import Conclusion

RECORD = pytest.StashKey[dict[str, Any]]()
"""What an item has to tell the recorder, as plain data. It travels as `report.tensorbaton`."""


class Courier:
    """Registered in the process that runs the checks."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and RECORD in item.stash:
            vars(report)["tensorbaton"] = item.stash[RECORD]
        return report


class Recorder:
    """Registered in the process that writes the files. It does nothing in a run without checks."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._records: list[dict[str, Any]] = []
        self._conclusion: Conclusion | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if record := getattr(report, "tensorbaton", None):
            self._records.append(record)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        option = self._config.option
        if option.collectonly or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        if self._records or option.tb_json or option.tb_require:
            from .conclusion import Conclusion

            self._conclusion = Conclusion(self._config, self._records, session.exitstatus)
            self._conclusion.write_files()
            session.exitstatus = self._conclusion.exit_status

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._conclusion:
            terminalreporter.section("tensorbaton")
            for line in self._conclusion.summary():
                terminalreporter.line(line)
