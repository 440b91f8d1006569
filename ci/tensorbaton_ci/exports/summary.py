"""The newest state of a set of runs, as a Markdown job summary and as JUnit XML."""

from collections import defaultdict
from collections.abc import Iterator

from tensorbaton_ci.attention import Item, Kind, gist, known_failures, needing_attention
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
    shortened,
    without_tags,
)
from tensorbaton_ci.overview import FailedCase, Gated, Overview
from tensorbaton_conformance.results import Status

# GitHub drops a job summary of more than 1 MiB.
_MOST_ITEMS = 50
_MOST_KNOWN = 200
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
    if known := known_failures(overview):
        rows = [[item.title, item.subject, item.text] for item in known[:_MOST_KNOWN]]
        blocks += [
            f"## Known to fail: {len(known)}",
            f"<details><summary>{counted(len(rows), 'reason')}</summary>",
            markdown_table(["what", "implementation", "why"], rows),
            "</details>",
        ]
    if columns := overview.all_columns:
        # What an implementation does not offer is no result of it.
        statuses = [status for status in Status if status is not Status.UNSUPPORTED]
        rows = [[one.subject, *(str(one.counts().get(status, 0)) for status in statuses)] for one in columns]
        blocks += ["## Results", markdown_table(["of", *statuses], rows)]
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
    """Only a passed check passes. A timing fails only if the gate has judged it."""
    suites: defaultdict[str, list[junit.Entry]] = defaultdict(list)
    for message in overview.left_out:
        suites["files"].append(junit.Entry(message, "error", message))
    for column in overview.all_columns:
        entries = suites[column.subject]
        if column.errors:
            entries.append(junit.Entry("run", "error", "broken run", "\n".join(column.errors)))
        entries += (junit.Entry(line, "failure", line) for line in column.complaints)
        for check in (cell.check for cell in column.cells.values()):
            message = ": ".join(filter(None, [check.status, gist(check)]))
            outcome = _OUTCOMES.get(check.status, "skipped")
            entries.append(junit.Entry(check.id, outcome, message, check.detail, check.seconds))
    judged = set()
    for item in needing_attention(overview):
        if isinstance(item.about, FailedCase | Gated):
            outcome = "failure" if item.kind.is_severe else "error"
            outcome = _OUTCOMES.get(item.result.status, "error") if item.result else outcome
            entry = junit.Entry(item.title, outcome, item.text, item.result.detail if item.result else "")
            suites[f"benchmarks {item.subject}".strip()].append(entry)
            judged.add((item.subject, item.title))
        elif item.kind is Kind.UNDECIDED and item.about is None:
            suites[f"benchmarks {item.subject}".strip()].append(junit.Entry("gate", "error", item.text))
    for series in overview.current:
        if (series.key.subject, series.key.id) not in judged:
            median = series.latest.median
            title = f"benchmarks {series.key.subject}".strip() + f" on {series.key.machine}"
            suites[title].append(
                junit.Entry(series.key.id, "passed", f"median {duration(median)}", seconds=median)
            )
    return junit.document(suites)


def _item(item: Item) -> Iterator[str]:
    what = ": ".join(filter(None, [item.subject, item.title, item.text[:_MOST_CHARACTERS]]))
    yield f"**{item.kind.capitalize()}** {markdown_text(what)}"
    if item.result and (detail := shortened(item.result.detail, _MOST_CHARACTERS)):
        # A block that opens with <pre> runs to </pre>, whatever Markdown lies between.
        yield "<details><summary>Detail</summary>"
        yield f"<pre>{without_tags(detail)}</pre>"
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
