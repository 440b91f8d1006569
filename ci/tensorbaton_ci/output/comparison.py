"""A comparison on the terminal, as Markdown and as JUnit XML."""

from collections import Counter, defaultdict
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
from tensorbaton_conformance.conclusion import listed
from tensorbaton_conformance.files import RUN_FILE, make_way, write_output
from tensorbaton_conformance.results import ExitStatus

_HEADER = ("case", "verdict", "old", "new", "change", "interval", "threshold", "would catch")
_STYLES = {
    SpeedVerdict.FAILED: "bold red",
    SpeedVerdict.SLOWER: "bold red",
    SpeedVerdict.MISSING: "bold red",
    SpeedVerdict.NOISY: "yellow",
    SpeedVerdict.INCOMPARABLE: "yellow",
    SpeedVerdict.FASTER: "blue",
}
_ROOM_FOR_IDS = 120


def make_way_for(markdown: Path | None, junit_path: Path | None, json_path: Path | None = None) -> None:
    make_way(json_path, RUN_FILE)
    make_way(markdown, OUR_MARKDOWN)
    make_way(junit_path, junit.OURS)


def publish(comparison: Comparison, markdown: Path | None, junit_path: Path | None) -> None:
    """Prints the comparison, and writes the files that were asked for."""
    show(comparison)
    if markdown:
        write_output(markdown, as_markdown(comparison))
    if junit_path:
        write_output(junit_path, as_junit(comparison))


def summary(comparison: Comparison) -> str:
    counts = Counter(case.verdict for case in comparison.cases)
    parts = [f"{counts[verdict]} {verdict}" for verdict in SpeedVerdict if counts[verdict]]
    return f"{counted(len(comparison.cases), 'case')}: {', '.join(parts)}".removesuffix(": ")


def show(comparison: Comparison) -> None:
    console = Terminal(_ROOM_FOR_IDS + max((len(case.id) for case in comparison.cases), default=0))
    console.say(f"old: {comparison.old}\nnew: {comparison.new}\n")
    table = Table(box=None, pad_edge=False)
    header = _header(comparison)
    for title in header:
        table.add_column(title, justify="left" if title in ("case", "verdict") else "right", overflow="fold")
    cases = _worst_first(comparison)
    for case in cases:
        table.add_row(
            *(Text(printable(cell), _STYLES.get(case.verdict, "")) for cell in _cells(case)[: len(header)])
        )
    console.print(table, "")
    for case in cases:
        if case.grew:
            console.say("\n  ".join([f"{case.id}: the time of a call grew in", *_growth(case)]))
    for line in _remarks(comparison):
        console.say(line, "yellow")
    console.say(summary(comparison), "bold red" if comparison.exit_status else "bold")


def as_markdown(comparison: Comparison) -> str:
    cases = _worst_first(comparison)
    header = _header(comparison)
    notable = [_cells(case)[: len(header)] for case in cases if case.verdict is not SpeedVerdict.SAME]
    same = [_cells(case)[: len(header)] for case in cases if case.verdict is SpeedVerdict.SAME]
    regressed = " regressed" if comparison.exit_status == ExitStatus.FAILED else ""
    blocks = [
        f"## Benchmarks{regressed}, {summary(comparison)}",
        f"- Old: {markdown_text(comparison.old)}\n- New: {markdown_text(comparison.new)}",
        *(f"> {markdown_text(line)}" for line in _remarks(comparison)),
    ]
    if notable:
        blocks.append(markdown_table(header, notable))
    for case in cases:
        if case.grew:
            blocks.append(f"The time of a call of {markdown_text(case.id)} grew in:")
            blocks.append("\n".join(f"- {markdown_text(line)}" for line in _growth(case)))
    if same:
        blocks += [
            f"<details><summary>{len(same)} same</summary>",
            markdown_table(header, same),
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
                "\n".join(filter(None, [case.note, *_growth(case), *comparison.warnings])),
                case.new or 0.0,
            )
        )
    if comparison.exit_status == ExitStatus.UNDECIDED:
        entries.append(junit.Entry("the comparison", "error", f"could not tell: {comparison.doubt}"))
    return junit.document({"benchmarks": entries})


def _header(comparison: Comparison) -> tuple[str, ...]:
    """Only the gate can say what it would catch."""
    return _HEADER if any(case.detectable for case in comparison.cases) else _HEADER[:-1]


def _growth(case: CaseComparison) -> list[str]:
    return [
        f"{one.function} ({one.place}): from {duration(one.old)} to {duration(one.new)}" for one in case.grew
    ]


def _worst_first(comparison: Comparison) -> list[CaseComparison]:
    order = list(SpeedVerdict)
    return sorted(
        comparison.cases,
        key=lambda case: (order.index(case.verdict), -case.estimate.ratio if case.estimate else 0),
    )


def _remarks(comparison: Comparison) -> list[str]:
    by_note = defaultdict(list)
    for case in _worst_first(comparison):
        by_note[case.note].append(case.id)
    notes = [f"{listed(ids)}: {note}" for note, ids in by_note.items() if note]
    notes += [f"Warning: {warning}" for warning in comparison.warnings]
    if comparison.exit_status == ExitStatus.UNDECIDED:
        notes.append(f"Could not tell: {comparison.doubt}")
    return notes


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
        "" if case.detectable is None else change(1 + case.detectable),
    )
