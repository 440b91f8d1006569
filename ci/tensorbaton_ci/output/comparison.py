"""A comparison on the terminal, as Markdown and as JUnit XML."""

from collections import Counter
from pathlib import Path

from rich.table import Table
from rich.text import Text

from tensorbaton_ci.output import junit
from tensorbaton_ci.output.terminal import Terminal
from tensorbaton_ci.output.text import (
    OUR_MARKDOWN,
    change,
    counted,
    duration,
    markdown_table,
    markdown_text,
    printable,
)
from tensorbaton_ci.verdicts import CaseComparison, Comparison, SpeedVerdict
from tensorbaton_conformance.files import make_way, write_output

_HEADER = ("case", "verdict", "old", "new", "change", "interval", "threshold")
_STYLES = {
    SpeedVerdict.FAILED: "bold red",
    SpeedVerdict.SLOWER: "bold red",
    SpeedVerdict.MISSING: "bold red",
    SpeedVerdict.NOISY: "yellow",
    SpeedVerdict.INCOMPARABLE: "yellow",
    SpeedVerdict.FASTER: "blue",
}
_ROOM_FOR_IDS = 120


def make_way_for(markdown: Path | None, junit_path: Path | None) -> None:
    make_way(markdown, OUR_MARKDOWN)
    make_way(junit_path, junit.OURS)


def publish(comparison: Comparison, markdown: Path | None = None, junit: Path | None = None) -> None:
    """Prints the comparison, and writes the files that were asked for."""
    show(comparison)
    if markdown:
        write_output(markdown, as_markdown(comparison))
    if junit:
        write_output(junit, as_junit(comparison))


def summary(comparison: Comparison) -> str:
    counts = Counter(case.verdict for case in comparison.cases)
    parts = [f"{counts[verdict]} {verdict}" for verdict in SpeedVerdict if counts[verdict]]
    return f"{counted(len(comparison.cases), 'case')}: {', '.join(parts)}"


def show(comparison: Comparison) -> None:
    console = Terminal(_ROOM_FOR_IDS + max((len(case.id) for case in comparison.cases), default=0))
    console.say(f"old: {comparison.old}\nnew: {comparison.new}\n")
    table = Table(box=None, pad_edge=False)
    for title in _HEADER:
        table.add_column(title, justify="left" if title in ("case", "verdict") else "right", overflow="fold")
    cases = _worst_first(comparison)
    for case in cases:
        table.add_row(*(Text(printable(cell), _STYLES.get(case.verdict, "")) for cell in _cells(case)))
    console.print(table, "")
    for line in _remarks(comparison):
        console.say(line, "yellow")
    console.say(summary(comparison), "bold red" if comparison.exit_status else "bold")


def as_markdown(comparison: Comparison) -> str:
    cases = _worst_first(comparison)
    notable = [_cells(case) for case in cases if case.verdict is not SpeedVerdict.SAME]
    same = [_cells(case) for case in cases if case.verdict is SpeedVerdict.SAME]
    blocks = [
        f"## Benchmarks{' regressed' if comparison.exit_status == 1 else ''}, {summary(comparison)}",
        f"- Old: {markdown_text(comparison.old)}\n- New: {markdown_text(comparison.new)}",
        *(f"> {markdown_text(line)}" for line in _remarks(comparison)),
    ]
    if notable:
        blocks.append(markdown_table(_HEADER, notable))
    if same:
        blocks += [
            f"<details><summary>{len(same)} same</summary>",
            markdown_table(_HEADER, same),
            "</details>",
        ]
    return "\n\n".join(blocks) + "\n"


def as_junit(comparison: Comparison) -> str:
    """A case without an answer is skipped, never passed."""
    entries = []
    for case in comparison.cases:
        outcome: junit.Outcome = (
            "passed" if case.verdict in (SpeedVerdict.SAME, SpeedVerdict.FASTER) else "skipped"
        )
        facts = [f"{title} {cell}" for title, cell in zip(_HEADER, _cells(case), strict=True) if cell]
        entries.append(
            junit.Entry(
                case.id,
                "failure" if comparison.fails(case) else outcome,
                ", ".join(facts[1:]),
                "\n".join(filter(None, [case.note, *comparison.warnings])),
                case.new or 0.0,
            )
        )
    return junit.document({"benchmarks": entries})


def _worst_first(comparison: Comparison) -> list[CaseComparison]:
    order = list(SpeedVerdict)
    return sorted(
        comparison.cases,
        key=lambda case: (order.index(case.verdict), -case.estimate.ratio if case.estimate else 0),
    )


def _remarks(comparison: Comparison) -> list[str]:
    notes = [f"{case.id}: {case.note}" for case in _worst_first(comparison) if case.note]
    notes += [f"Warning: {warning}" for warning in comparison.warnings]
    return notes + ([f"Could not tell: {comparison.doubt}"] if comparison.exit_status == 3 else [])


def _cells(case: CaseComparison) -> tuple[str, ...]:
    estimate = case.estimate
    return (
        case.id,
        case.verdict,
        duration(case.old),
        duration(case.new),
        change(estimate.ratio) if estimate else "",
        f"{change(estimate.low)} to {change(estimate.high)}" if estimate else "",
        "" if case.threshold is None else f"{case.threshold * 100:g}%",
    )
