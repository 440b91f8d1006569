"""`@pytest.mark.interleave` and its options. Every pytest run loads this, so the scheduler is imported on first use.

PYTEST_DONT_REWRITE
"""

from collections.abc import Generator
from typing import Any

import pytest

from .interleave_state import EXPLANATION, SUMMARY, running

_MOST_LISTED = 20


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tensorbaton").addoption
    add(
        "--tb-interleave",
        action="store_true",
        help="run every selected test under many schedules of its threads",
    )
    add("--tb-schedules", type=int, metavar="N", help="schedules for each test (default: up to 1000)")
    add("--tb-replay", metavar="TOKEN", help="run the one schedule that a failure printed")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "interleave(schedules=1000, watch=(), early_timeouts=False): run the test under many schedules of its threads",
    )
    schedules = config.getoption("tb_schedules")
    if schedules is not None and schedules < 1:
        raise pytest.UsageError("--tb-schedules must be 1 or more")
    if (token := config.getoption("tb_replay")) is not None:
        from ..scheduling import Schedule

        try:
            Schedule.from_token(token)
        except ValueError as error:
            raise pytest.UsageError(f"--tb-replay: {error}") from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    running.append(item)
    option = item.config.option
    if option.tb_interleave or option.tb_replay or item.get_closest_marker("interleave"):
        from .interleave_run import take_over

        take_over(item)
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    try:
        return (yield)
    finally:
        if item in running:
            running.remove(item)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "call" and SUMMARY in item.stash:
        report.tb_interleaving = item.stash[SUMMARY]  # xdist carries a report's attributes to the controller
        if (text := item.stash.get(EXPLANATION, "")) and report.failed:
            if hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("interleaving", text)
            else:
                report.longrepr = f"{report.longrepr}\n\n{text}"
            report.tb_replay = text.rpartition("\n")[2]
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [report for group in terminalreporter.stats.values() for report in group]
    searches = [
        (report.nodeid, *search) for report in reports for search in getattr(report, "tb_interleaving", ())
    ]
    if not searches:
        return
    terminalreporter.section("interleaving")
    tests = len({name for name, schedules, _ in searches if schedules})
    total = sum(schedules for _, schedules, _ in searches)
    terminalreporter.line(
        f"{tests} test{'s' * (tests != 1)} ran under {total:,} schedule{'s' * (total != 1)}"
    )
    for remark in dict.fromkeys(remark for _, _, remark in searches if remark):
        names = [name for name, _, said in searches if said == remark]
        shown = names if terminalreporter.verbosity > 0 else names[:_MOST_LISTED]
        for name in shown:
            terminalreporter.line(f"{name}: {remark}")
        if len(shown) < len(names):
            terminalreporter.line(f"and {len(names) - len(shown)} more (-v lists them): {remark}")
    if terminalreporter.config.option.tbstyle in ("no", "line"):
        for report in reports:
            if command := getattr(report, "tb_replay", ""):
                terminalreporter.line(command)
