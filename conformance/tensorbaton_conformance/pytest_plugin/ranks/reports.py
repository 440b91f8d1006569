"""Merges the ranks' reports of a test into the one report per phase that pytest expects."""

import builtins
import re
import warnings
from dataclasses import replace
from typing import Any, Literal

import pytest

from ...mpi_rules.findings import named
from ...workers.watch import JobResult
from .attendant import Attendant

_Phase = Literal["setup", "call", "teardown"]
_Reports = list[tuple[int, pytest.TestReport]]


def plain_report(item: pytest.Item, when: _Phase, failure: str = "") -> pytest.TestReport:
    keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
    outcome: Literal["failed", "passed"] = "failed" if failure else "passed"
    return pytest.TestReport(item.nodeid, item.location, keywords, outcome, failure or None, when)


def skip_report(item: pytest.Item, reason: str) -> pytest.TestReport:
    report = plain_report(item, "setup")
    report.outcome, report.longrepr = (
        "skipped",
        (str(item.path), (item.location[1] or 0) + 1, f"Skipped: {reason}"),
    )
    return report


def _is_expected_failure(report: pytest.TestReport) -> bool:
    return report.skipped and hasattr(report, "wasxfail")


def went_wrong(report: pytest.TestReport) -> bool:
    return report.failed or _is_expected_failure(report)


def _posts(ran: JobResult, kind: str) -> list[tuple[int, Any]]:
    """The first rank to fail comes first."""
    order = dict.fromkeys([*ran.failed, *range(len(ran.ranks))])
    return [(rank, data) for rank in order for its_kind, data in ran.ranks[rank].posts if its_kind == kind]


def pass_on_exit(ran: JobResult) -> None:
    """Does here what a rank did to end the run."""
    for _, (reason, status) in _posts(ran, "exit"):
        if status == pytest.ExitCode.USAGE_ERROR:
            raise pytest.UsageError(reason)
        pytest.exit(reason, status)


def collection_problems(config: pytest.Config, ran: JobResult) -> list[pytest.CollectReport]:
    """One for each collector that failed or was skipped on some rank, and one if ranks got no further."""
    by_node: dict[str, list[tuple[int, Any]]] = {}
    for rank, data in _posts(ran, "collection"):
        report = config.hook.pytest_report_from_serializable(config=config, data=data)
        by_node.setdefault(report.nodeid, []).append((rank, report))
    problems = []
    for found in by_node.values():
        failures = [(rank, report) for rank, report in found if report.failed]
        problems.append((failures or found)[0][1])
        if failures:
            problems[-1].longrepr = f"{named(rank for rank, _ in failures)}: {problems[-1].longreprtext}"
    trouble = "\n".join(filter(None, [*(reason for _, (reason, _) in _posts(ran, "exit")), ran.trouble()]))
    return problems + [pytest.CollectReport("", "failed", trouble, [])] * bool(trouble)


def add_failure(report: pytest.TestReport, title: str, text: str) -> None:
    if not report.failed:
        report.outcome, report.longrepr = "failed", text
        vars(report).pop("wasxfail", None)
    elif hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection(title, text)  # type: ignore[union-attr]
    else:
        report.longrepr = f"{report.longrepr}\n\n{title}:\n{text}"


def merged_reports(
    item: pytest.Item, ran: JobResult, attendant: Attendant, marked: bool, seconds: float
) -> list[pytest.TestReport]:
    """Setup, call and teardown. A failed subtest fails the call."""
    config = item.config
    phases: dict[str, _Reports] = {"setup": [], "call": [], "teardown": [], "subtest": []}
    for rank, data in _posts(ran, "report"):
        data.update(nodeid=item.nodeid, location=item.location)
        report = config.hook.pytest_report_from_serializable(config=config, data=data)
        phases[report.when if type(report) is pytest.TestReport else "subtest"].append((rank, report))
    phases["call"][:0] = [(rank, _as_test(report)) for rank, report in phases.pop("subtest") if report.failed]
    early, calls = phases["setup"] + phases["call"], [report for _, report in phases["call"]]
    skipped = [rank for rank, report in early if report.skipped and not _is_expected_failure(report)]
    # A skip on some ranks hides no failure on others. Without the marker, it is a way to choose ranks.
    if any(map(went_wrong, calls)) or (not marked and any(report.passed for report in calls)):
        for when in ("setup", "call"):
            phases[when] = [
                (rank, one) for rank, one in phases[when] if rank not in skipped or went_wrong(one)
            ]
    reports = [_merge(item, "setup", phases["setup"])]
    exits = _posts(ran, "exit")
    if reports[0].passed and not config.getoption("setuponly", False) and (phases["call"] or not exits):
        reports.append(_merge(item, "call", phases["call"]))
    reports.append(_merge(item, "teardown", phases["teardown"]))
    if not exits:
        _add_trouble(reports, ran, attendant, phases, skipped, seconds)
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
    expected_failure = any(_is_expected_failure(report) for _, report in reports)
    # One rank that fails is all that an expected failure needs.
    failures = [
        (rank, report)
        for rank, report in reports
        if report.failed and not (expected_failure and report.longreprtext.startswith("[XPASS(strict)]"))
    ]
    causes = [(rank, report) for rank, report in failures if not hasattr(report, "consequence")]
    failures = causes if causes or expected_failure else failures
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
        merged.longrepr = f"{named(alike)}: {merged.longreprtext}"
    else:
        crash.message = f"{named(alike)}: {crash.message}"
        add_failure(merged, f"that was {named(alike)}", f"The first to fail was rank {first}.")
    for text, ranks in others:
        add_failure(merged, f"{named(ranks)} failed too", text)


def _add_trouble(
    reports: list[pytest.TestReport],
    ran: JobResult,
    attendant: Attendant,
    phases: dict[str, _Reports],
    skipped: list[int],
    seconds: float,
) -> None:
    """Puts a broken rule, a hang or a death in the phase that has failed already, or in the one that it cut short."""
    if ran.having("died"):
        attendant.judge.explain_death()
    finding, has_failed = attendant.judge.finding, any(map(went_wrong, reports))
    if finding and finding.after_the_end and not finding.stuck and (has_failed or skipped):
        finding = None  # it is only what a rank has left by leaving early
    # Ranks that are done wait for the rest, so that their threads can still be heard.
    waiting = {one.rank for one in ran.having("stuck") if attendant.judge.has_finished(one.rank)}
    if len(waiting) < len(ran.troubled()):
        ran = replace(
            ran, ranks=[replace(one, state="done") if one.rank in waiting else one for one in ran.ranks]
        )
    troubled, broken = ran.troubled(), ran.having("raised", "died")
    if not (troubled or finding) or (not broken and any(map(_is_expected_failure, reports))):
        return  # the others were waiting for the rank that failed as expected
    unfinished = [one for one in reports if troubled and troubled[0].rank not in dict(phases[one.when or ""])]
    # A skip on some ranks leaves the others waiting, and is no skip of the test.
    choices = [one for one in reports if one.failed] or [one for one in reports if one.skipped] or unfinished
    report = (choices or reports[-2 if finding else -1 :])[0]
    if not report.failed:
        report.duration = seconds
        if report.when == "setup":
            reports[1:-1] = []
    notes = [f"{named(skipped)} skipped the test"] if skipped else []
    notes += [one.doing for one in ran.ranks[:1] if one.doing]
    if not finding:
        add_failure(report, "the other ranks", "\n\n".join([ran.trouble(), *notes]))
        return
    stacks = [f"rank {one.rank} was ended here:\n{one.evidence}".rstrip() for one in ran.having("stuck")]
    trouble = [ran.trouble()] if has_failed or broken else stacks
    if (crash := getattr(report.longrepr, "reprcrash", None)) and not finding.after_the_end:
        crash.message = f"MPI: {finding.fault}\n{crash.message}"  # the failure came of it
    add_failure(report, "MPI's rules", "\n\n".join(filter(None, [attendant.judge.text(), *notes, *trouble])))
    if (
        attendant.expected_failure
        and not broken
        and (not has_failed or "[XPASS(strict)]" in report.longreprtext)
    ):
        report.outcome, vars(report)["wasxfail"] = "skipped", attendant.expected_failure


def repeat_warnings(config: pytest.Config, nodeid: str, ran: JobResult) -> None:
    for category, text, file, line in dict.fromkeys(data for _, data in _posts(ran, "warning")):
        kind = getattr(builtins, category, None) or getattr(pytest, category, UserWarning)
        message = warnings.WarningMessage(kind(text), kind, file, line)
        config.hook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": message, "when": "runtest", "nodeid": nodeid, "location": None}
        )
