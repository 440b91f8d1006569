"""Puts failed benchmarks in pytest-benchmark's file, which leaves them out or lists them as if they were right."""

from typing import Any

import pytest


class FailedBenchmarks:
    def __init__(self) -> None:
        self._benchmarks: set[str] = set()
        self._failures: dict[str, dict[str, str]] = {}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        is_ours = item.path.parent.name == "tensorbaton_benchmarks"  # those list their own failures
        if "benchmark" in getattr(item, "fixturenames", ()) and not is_ours:
            self._benchmarks.add(item.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and report.nodeid in self._benchmarks:
            crash, detail = getattr(report.longrepr, "reprcrash", None), report.longreprtext
            seen = crash.message if crash else detail
            failure = {
                "id": report.nodeid,
                "status": "failed",
                "seen": seen[:1000],
                "detail": detail[-50_000:],
            }
            self._failures.setdefault(report.nodeid, failure)

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        if self._failures:
            ours = output_json.setdefault("tensorbaton", {"format": 1, "implementation": "", "failures": []})
            ours["failures"] += self._failures.values()
