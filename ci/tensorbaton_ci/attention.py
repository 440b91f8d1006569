"""Picks what someone should look at, most urgent first."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from tensorbaton_ci.history.series import Series
from tensorbaton_ci.output.text import change, counted, duration, figure
from tensorbaton_ci.overview import Cell, Column, Overview

# A step or a machine older than this many runs stays in the trends, but no longer asks for attention.
RECENT_RUNS = 100


class Kind(StrEnum):
    BROKEN = "broken run"
    LEFT_OUT = "file left out"
    NEW_FAILURE = "new failure"
    SLOWER = "slower"
    FAILURE = "failure"
    NO_LONGER_RUN = "no longer run"
    NOTICE = "notice"
    OFF_TARGET = "off target"
    UNCONFIRMED = "maybe slower"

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
    about: Cell | Series | None = None


def needing_attention(overview: Overview) -> list[Item]:
    items = [Item(Kind.LEFT_OUT, "", message) for message in overview.left_out]
    for column in overview.columns:
        items += _of_checks(column)
    for (subject, id), failure in overview.failed_cases.items():
        items.append(
            Item(
                Kind.FAILURE,
                id,
                f"The benchmark's status is {failure.status}: {failure.seen}",
                subject,
                failure.contract,
            )
        )
    several_machines = len({run.machine for run in overview.bench_runs}) > 1
    for series in overview.series:
        where = f" On {series.key.machine}." if several_machines else ""
        # A case that was timed once and then dropped has no row or chart to point at.
        about = None if series.commits_absent and len(series.medians) == 1 else series
        items += (
            Item(kind, series.key.id, text + where, series.key.subject, series.latest.group, about)
            for kind, text in _of_timings(series)
        )
    return sorted(items, key=lambda item: list(Kind).index(item.kind))


def _of_checks(column: Column) -> Iterator[Item]:
    subject = column.run.subject
    if column.run.error:
        yield Item(Kind.BROKEN, "", column.run.error, subject)
    yield from (Item(Kind.NOTICE, "", notice, subject) for notice in column.run.notices)
    for cell in column.cells.values():
        check = cell.check
        status = f"{check.status.capitalize()}{f', {cell.change}' if cell.change else ''}."
        if check.status.is_failure:
            kind = Kind.NEW_FAILURE if cell.was and not cell.was.is_failure else Kind.FAILURE
        elif cell.was and cell.was.ran and not check.status.ran:
            kind = Kind.NO_LONGER_RUN
        else:
            continue
        yield Item(kind, check.id, f"{status} {check.rule}".strip(), subject, check.contract, cell)
    if column.dropped:
        text = f"In the run before, but not in the newest: {', '.join(column.dropped)}."
        yield Item(Kind.NO_LONGER_RUN, counted(len(column.dropped), "check"), text, subject)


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
            text = (
                f"Takes {figure(ratio.ratio)}x the time of {ratio.against}; the target is {ratio.target:g}x."
            )
            yield Kind.OFF_TARGET, text
