"""Merges the ranks' reports of a test into the one report per phase that pytest expects."""

import builtins
import re
import warnings
from typing import Any, Literal

import pytest

from ...workers.watch import JobResult

_Phase = Literal["setup", "call", "teardown"]
_Reports = list[tuple[int, pytest.TestReport]]


def plain_report(item: pytest.Item, when: _Phase, failure: str = "") -> pytest.TestReport:
    keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
    outcome: Literal["failed", "passed"] = "failed" if failure else "passed"
    return pytest.TestReport(item.nodeid, item.location, keywords, outcome, failure or None, when)


def add_failure(report: pytest.TestReport, title: str, text: str) -> None:
    if not report.failed:
        report.outcome, report.longrepr = "failed", text
        vars(report).pop("wasxfail", None)
    elif hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection(title, text)  # type: ignore[union-attr]
    else:
        report.longrepr = f"{report.longrepr}\n\n{title}:\n{text}"


def merged_reports(item: pytest.Item, ran: JobResult, seconds: float) -> list[pytest.TestReport]:
    """Setup, call and teardown. A failed subtest fails the call."""
    config = item.config
    phases: dict[str, _Reports] = {"setup": [], "call": [], "teardown": [], "subtest": []}
    order = dict.fromkeys([*ran.failed, *range(len(ran.ranks))])
    for rank in order:
        for kind, data in ran.ranks[rank].posts:
            if kind == "report":
                data.update(nodeid=item.nodeid, location=item.location)
                report = config.hook.pytest_report_from_serializable(config=config, data=data)
                phases[report.when if type(report) is pytest.TestReport else "subtest"].append((rank, report))
    setup = _merge(item, "setup", phases["setup"])
    reports = [setup]
    if setup.passed and not config.getoption("setuponly", False):
        failed_subtests = [(rank, _as_test(report)) for rank, report in phases["subtest"] if report.failed]
        reports.append(_merge(item, "call", failed_subtests + phases["call"]))
    reports.append(_merge(item, "teardown", phases["teardown"]))
    _add_trouble(reports, ran, phases, seconds)
    return reports


def _as_test(subtest: pytest.TestReport) -> pytest.TestReport:
    return pytest.TestReport(
        subtest.nodeid,
        subtest.location,
        subtest.keywords,
        "failed",
        subtest.longrepr,
        "call",
        subtest.sections,
    )


def _merge(item: pytest.Item, when: _Phase, reports: _Reports) -> pytest.TestReport:
    if not reports:
        return plain_report(item, when)
    expected_failure = any(report.skipped and hasattr(report, "wasxfail") for _, report in reports)
    # One rank that fails is all that an expected failure needs.
    failures = [
        (rank, report)
        for rank, report in reports
        if report.failed and not (expected_failure and report.longreprtext.startswith("[XPASS(strict)]"))
    ]
    skips = [(rank, report) for rank, report in reports if report.skipped]
    first, merged = (failures or skips or reports)[0]
    merged.duration = max(report.duration for _, report in reports)
    merged.sections = [
        (f"{title} (rank {rank})", text) for rank, one in reports for title, text in one.sections
    ]
    if failures:
        _name_ranks(merged, first, failures)
    return merged


def _name_ranks(merged: pytest.TestReport, first: int, failures: _Reports) -> None:
    by_text: dict[str, list[int]] = {}
    for rank, report in failures:
        # Addresses of objects differ between ranks that fail in the same way.
        by_text.setdefault(re.sub(r" at 0x[0-9a-f]+", "", report.longreprtext), []).append(rank)
    (_, alike), *others = by_text.items()
    crash: Any = getattr(merged.longrepr, "reprcrash", None)
    if crash is None:
        merged.longrepr = f"{_ranks(alike)}: {merged.longreprtext}"
    else:
        crash.message = f"{_ranks(alike)}: {crash.message}"
        add_failure(merged, f"that was {_ranks(alike)}", f"The first to fail was rank {first}.")
    for text, ranks in others:
        add_failure(merged, f"{_ranks(ranks)} failed too", text)


def _ranks(ranks: list[int]) -> str:
    distinct = sorted(set(ranks))
    return f"rank{'s' * (len(distinct) > 1)} {', '.join(map(str, distinct))}"


def _add_trouble(
    reports: list[pytest.TestReport], ran: JobResult, phases: dict[str, _Reports], seconds: float
) -> None:
    """Puts a hang or a death in the phase that has failed already, or else in the one that it cut short."""
    troubled = ran.troubled()
    if not troubled:
        return
    if not ran.having("raised", "died") and any(hasattr(one, "wasxfail") and one.skipped for one in reports):
        return  # the others were waiting for the rank that failed as expected
    unfinished = [one for one in reports if troubled[0].rank not in dict(phases[one.when or ""])]
    report = next((one for one in reports if one.failed), None)
    if report is None:
        # A skip on some ranks leaves the others waiting, and is no skip of the test.
        report = next(
            (one for one in reports if one.skipped), (unfinished or reports)[0 if unfinished else -1]
        )
        report.duration = seconds
        if report.when == "setup":
            reports[1:-1] = []
    skipped = [rank for when in ("setup", "call") for rank, one in phases[when] if one.skipped]
    note = f"\n\n{_ranks(skipped)} skipped the test" if skipped else ""
    add_failure(report, "the other ranks", ran.trouble() + note)


def repeat_warnings(item: pytest.Item, ran: JobResult) -> None:
    seen = (data for one in ran.ranks for kind, data in one.posts if kind == "warning")
    for category, text, file, line in dict.fromkeys(seen):
        kind = getattr(builtins, category, UserWarning)
        message = warnings.WarningMessage(kind(text), kind, file, line)
        item.ihook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": message, "when": "runtest", "nodeid": item.nodeid, "location": None}
        )
