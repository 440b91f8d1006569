"""The newest state of a set of runs, as a Markdown job summary and as JUnit XML."""

from collections import defaultdict
from collections.abc import Iterator

from tensorbaton_ci.attention import Item, needing_attention
from tensorbaton_ci.history.series import Series
from tensorbaton_ci.output import junit
from tensorbaton_ci.output.text import (
    byte_count,
    counted,
    duration,
    figure,
    markdown_table,
    markdown_text,
    rate,
    without_tags,
)
from tensorbaton_ci.overview import Cell, Overview
from tensorbaton_conformance.results import Status

# GitHub drops a job summary of more than 1 MiB.
_MOST_ITEMS = 50
_MOST_ROWS = 1000
_MOST_CHARACTERS = 3000

_OUTCOMES: dict[Status, junit.Outcome] = {
    Status.PASSED: "passed",
    Status.FAILED: "failure",
    Status.TIMEOUT: "error",
    Status.CRASHED: "error",
}


def as_markdown(overview: Overview) -> str:
    items = needing_attention(overview)
    blocks = [f"## Needs attention: {len(items) or 'nothing'}"]
    for item in items[:_MOST_ITEMS]:
        blocks += _item(item)
    if len(items) > _MOST_ITEMS:
        blocks.append(f"The dashboard lists {len(items) - _MOST_ITEMS} more.")
    if overview.columns:
        rows = [
            [column.run.subject, *(str(column.counts().get(status, 0)) for status in Status)]
            for column in overview.columns
        ]
        blocks += ["## Conformance", markdown_table(["implementation", *Status], rows)]
    by_machine = defaultdict(list)
    for series in overview.current[:_MOST_ROWS]:
        by_machine[series.key.machine].append(_timing(series))
    for machine, rows in by_machine.items():
        header = ["case", "implementation", "median", "p99", "throughput", "peak memory", "time over that of"]
        blocks += [
            f"## Benchmarks on {markdown_text(str(machine))}",
            f"<details><summary>{counted(len(rows), 'case')}</summary>",
            markdown_table(header, rows),
            "</details>",
        ]
    if len(overview.current) > _MOST_ROWS:
        blocks.append(f"The dashboard lists {len(overview.current) - _MOST_ROWS} more.")
    return "\n\n".join(blocks) + "\n"


def as_junit(overview: Overview) -> str:
    """Only a passed check passes. Timings are listed but not judged: that takes a comparison."""
    suites: defaultdict[str, list[junit.Entry]] = defaultdict(list)
    for message in overview.left_out:
        suites["files"].append(junit.Entry(message, "error", message))
    for column in overview.columns:
        if column.run.error:
            suites[column.run.subject].append(junit.Entry("run", "error", "broken run", column.run.error))
        for cell in column.cells.values():
            check = cell.check
            message = ": ".join(filter(None, [check.status, check.rule]))
            outcome = _OUTCOMES.get(check.status, "skipped")
            suites[column.run.subject].append(
                junit.Entry(check.id, outcome, message, check.detail, check.seconds)
            )
    for (subject, id), failure in overview.failed_cases.items():
        entry = junit.Entry(id, _OUTCOMES.get(failure.status, "error"), failure.status, failure.detail)
        suites[f"benchmarks {subject}"].append(entry)
    for series in overview.current:
        median = series.latest.median
        title = f"benchmarks {series.key.subject}".strip() + f" on {series.key.machine}"
        suites[title].append(
            junit.Entry(series.key.id, "passed", f"median {duration(median)}", seconds=median)
        )
    return junit.document(suites)


def _item(item: Item) -> Iterator[str]:
    what = ": ".join(filter(None, [item.subject, item.title, item.text[:_MOST_CHARACTERS]]))
    yield f"**{item.kind.capitalize()}** {markdown_text(what)}"
    if isinstance(item.about, Cell) and (detail := item.about.check.detail):
        cut = "\n[...]" if len(detail) > _MOST_CHARACTERS else ""
        # A block that opens with <pre> runs to </pre>, whatever Markdown lies between.
        yield "<details><summary>Detail</summary>"
        yield f"<pre>{without_tags(detail[:_MOST_CHARACTERS])}{cut}</pre>"
        yield "</details>"


def _timing(series: Series) -> list[str]:
    case = series.latest
    return [
        series.key.id + (" (ranks outnumber cores)" if case.oversubscribed else ""),
        series.key.subject,
        duration(case.median),
        duration(case.p99),
        rate(case.throughput, case.throughput_unit),
        byte_count(case.peak_memory),
        ", ".join(f"{ratio.against} {figure(ratio.ratio)}x" for ratio in case.ratios),
    ]
