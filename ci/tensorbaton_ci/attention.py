"""Picks what someone should look at, most urgent first."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from tensorbaton_ci.history.outcomes import Cell, Column
from tensorbaton_ci.history.series import Series
from tensorbaton_ci.output.text import change, counted, duration, figure
from tensorbaton_ci.overview import RECENT_RUNS, FailedCase, Gated, Overview
from tensorbaton_ci.parsing import report_field
from tensorbaton_ci.verdicts import SpeedVerdict
from tensorbaton_conformance.results import Result, Status

_LONGEST_GIST = 300


class Kind(StrEnum):
    BROKEN = "broken run"
    NEW_FAILURE = "new failure"
    SLOWER = "slower"
    FAILURE = "failure"
    LEFT_OUT = "file left out"
    UNDECIDED = "undecided"
    NO_LONGER_RUN = "no longer run"
    NOTICE = "notice"
    OFF_TARGET = "off target"
    UNCONFIRMED = "maybe slower"
    KNOWN = "known"

    @property
    def is_severe(self) -> bool:
        return self in (Kind.BROKEN, Kind.NEW_FAILURE, Kind.SLOWER, Kind.FAILURE)


@dataclass(frozen=True)
class Item:
    kind: Kind
    title: str
    text: str
    subject: str = ""
    contract: str = ""
    about: Cell | Series | FailedCase | Gated | None = None

    @property
    def result(self) -> Result | None:
        if isinstance(self.about, FailedCase):
            return self.about.result
        return self.about.check if isinstance(self.about, Cell) else None


def needing_attention(overview: Overview) -> list[Item]:
    items = [Item(Kind.LEFT_OUT, "", message) for message in overview.left_out]
    for column in overview.all_columns:
        items += _of_checks(column)
    for (subject, id), failed in overview.failed_cases.items():
        items.append(Item(Kind.FAILURE, id, gist(failed.result), subject, failed.result.contract, failed))
    items += _of_gates(overview)
    said = {(item.subject, item.title) for item in items}
    several_machines = len({run.machine for run in overview.bench_runs}) > 1
    for series in overview.series:
        where = f" On {series.key.machine}." if several_machines else ""
        # A case that was timed once and then dropped has no row or chart to point at.
        about = None if series.commits_absent and len(series.medians) == 1 else series
        items += (
            Item(kind, series.key.id, text + where, series.key.subject, series.latest.group, about)
            for kind, text in _of_timings(series)
            if kind in (Kind.SLOWER, Kind.OFF_TARGET) or (series.key.subject, series.key.id) not in said
        )
    return sorted(items, key=lambda item: list(Kind).index(item.kind))


def known_failures(overview: Overview) -> list[Item]:
    """Each with its reason. Those that kill a process come first."""
    items = [
        Item(Kind.KNOWN, cell.check.id, gist(cell.check), _subject(column), cell.check.contract, cell)
        for column in overview.all_columns
        for cell in column.cells.values()
        if cell.check.status is Status.KNOWN
    ]
    return sorted(items, key=lambda item: "SIG" not in item.text)


def gist(result: Result) -> str:
    """Why it did not pass, in a line."""
    lines = [line.strip() for line in result.seen.splitlines() if line.strip()]
    text = " ".join(lines[:2] if lines and lines[0].endswith(":") else lines[:1]) or result.rule
    text = re.sub(r"^tensorbaton[\w.]*\.(?=\w+: )", "", text)  # the module of Deadlock and its like
    expected = report_field(result.detail, "Expected")
    if result.status is Status.KNOWN:
        signal = re.search(r"\bSIG[A-Z]+\b", result.seen)
        text = report_field(result.detail, "Known") or text or "No reason is given."
        text = f"Dies of {signal[0]}. {text}" if signal and signal[0] not in text else text
    elif result.status.is_failure and expected not in ("", "no error"):
        text = f"{text}; expected {expected.splitlines()[0]}"
    return text if len(text) <= _LONGEST_GIST else f"{text[:_LONGEST_GIST]}..."


def _subject(column: Column) -> str:
    return "" if column.run.is_junit else column.subject


def _of_checks(column: Column) -> Iterator[Item]:
    subject = _subject(column)
    yield from (Item(Kind.BROKEN, "", error, subject) for error in column.errors)
    yield from (Item(Kind.FAILURE, "", complaint, subject) for complaint in column.complaints)
    yield from (Item(Kind.NOTICE, "", notice, subject) for notice in column.run.notices)
    for cell in column.cells.values():
        check = cell.check
        if check.status.is_failure:
            kind = Kind.NEW_FAILURE if cell.was and not cell.was.is_failure else Kind.FAILURE
        elif check.undecided:
            kind = Kind.UNDECIDED
        elif cell.was and cell.was.ran and not check.status.ran:
            kind = Kind.NO_LONGER_RUN
        else:
            continue
        text = " ".join(filter(None, [gist(check) or check.status, cell.change and f"({cell.change})"]))
        yield Item(kind, check.id, text, subject, check.contract, cell)
    if column.dropped:
        text = f"In the run before, but not in the newest: {', '.join(column.dropped)}."
        noun = "test" if column.run.is_junit else "check"
        yield Item(Kind.NO_LONGER_RUN, counted(len(column.dropped), noun), text, subject)


def _of_gates(overview: Overview) -> Iterator[Item]:
    for key, gated in overview.gated.items():
        case, gate = gated.case, gated.run.gate
        if case.verdict is SpeedVerdict.SLOWER or case.suspect:
            kind = Kind.UNCONFIRMED if case.suspect else Kind.SLOWER
            text = f"{change(case.estimate.ratio)} " if case.estimate else ""
            text += f"against {gated.against}, from {duration(case.old)} to {duration(case.new)}."
            text += " The gate could not judge it." if case.suspect else ""
            text += f" The time grew most in {case.grew[0].function}." if case.grew else ""
        elif gate and gate.fails(case) and key not in overview.failed_cases and gated.run in overview.gates:
            kind, text = Kind.FAILURE, f"To the gate it is {case.verdict}. {case.note}".strip()
        else:
            continue
        yield Item(kind, key[1], text, key[0], overview.case_groups.get(key, ""), gated)
    for run in overview.gates:
        gate = run.gate
        if gate and gate.doubt and not any(one.suspect or gate.fails(one) for one in gate.cases):
            yield Item(Kind.UNDECIDED, "", f"The gate could not tell: {gate.doubt}.", run.subject)


def _of_timings(series: Series) -> Iterator[tuple[Kind, str]]:
    oldest_recent = len(series.runs) - RECENT_RUNS
    if series.positions[-1] < oldest_recent:
        return
    if series.commits_absent:
        if series.commits_absent == 1:
            yield Kind.NO_LONGER_RUN, "Not in the newest run. If it was renamed, an alias keeps its history."
        return
    for step in series.standing_slowdowns:
        if len(series.medians) - step.index <= RECENT_RUNS:
            levels = f"from {duration(step.before)} to {duration(step.after)}"
            yield Kind.SLOWER, f"{change(step.ratio)}, {levels}, within {series.commit_range(step)}."
    if jump := series.jump:
        yield Kind.UNCONFIRMED, f"{change(jump)} in the newest run, which later runs have yet to confirm."
    for ratio in series.latest.ratios:
        if ratio.misses_target:
            text = f"Takes {figure(ratio.ratio)}x the time of {ratio.against}"
            yield Kind.OFF_TARGET, f"{text}; the target is {figure(ratio.target or 0)}x."
