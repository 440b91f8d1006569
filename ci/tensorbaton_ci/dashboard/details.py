"""Splits the report of a failure into text, commands to copy, and schedules to draw.

A stored file has a schedule only as the text that `scheduling/explain.py` makes: a row of thread names, a row
of dashes that gives the columns, and then rows that each begin in the column of the thread that ran.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

# A blank line ends a table. pytest puts an E before each line of an exception's message.
_TABLE = re.compile(
    r"^(?P<indent>E? *)\S.*\n(?P=indent)-+(?:   -+)+ *$(?:\n(?P=indent) *\S.*)+", re.MULTILINE
)
_COMMAND = re.compile(r"^(?:E +)?(Rerun|Replay): +((?:tensorbaton|pytest|mpirun|mpiexec) .*)$", re.MULTILINE)
_SOURCE = re.compile(r"(\S+:\d+)  (.*)")
_MARKS = {">> ": "switch", "!! ": "fault", "(": "aside", "...": "aside"}


@dataclass(frozen=True)
class Line:
    kind: str
    text: str
    place: str = ""


@dataclass(frozen=True)
class Turn:
    """What one thread did until another took over. `lane` is None for turns that were left out."""

    lane: int | None
    lines: list[Line]


@dataclass(frozen=True)
class Block:
    kind: str
    """`text`, `table`, `command` or `schedule`."""
    text: str
    label: str = ""
    threads: list[str] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)


def blocks(detail: str) -> list[Block]:
    return [block for block in _blocks(detail) if block.text.strip()]


def _blocks(detail: str) -> Iterator[Block]:
    done = 0
    for table in _TABLE.finditer(detail):
        yield from _prose(detail[done : table.start()])
        rows = [row[len(table["indent"]) :] for row in table[0].split("\n")]
        yield _schedule(rows) or Block("table", table[0])
        done = table.end()
    yield from _prose(detail[done:])


def _prose(text: str) -> Iterator[Block]:
    first, *rest = _COMMAND.split(text)
    yield Block("text", first.strip("\n"))
    for label, command, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        yield Block("command", command.rstrip(), label)
        yield Block("text", after.strip("\n"))


def _schedule(rows: list[str]) -> Block | None:
    header, dashes, *body = rows
    columns = [match.span() for match in re.finditer("-+", dashes)]
    lanes = {start: lane for lane, (start, _) in enumerate(columns)}
    starts = [len(row) - len(row.lstrip()) for row in body]
    if not lanes.keys() >= set(starts) or not any(row.lstrip().startswith((">> ", "!! ")) for row in body):
        return None
    placed = [
        (None if re.fullmatch(r"\.\.\. \d+ turns .*", row) else lanes[start], _line(row.strip()))
        for start, row in zip(starts, body, strict=True)
    ]
    turns = [
        Turn(lane, [line for _, line in run]) for lane, run in itertools.groupby(placed, lambda one: one[0])
    ]
    threads = [header[start:stop].strip() for start, stop in columns]
    return Block("schedule", "\n".join(rows), threads=threads, turns=turns)


def _line(row: str) -> Line:
    if source := _SOURCE.fullmatch(row):
        return Line("source", source[2], source[1])
    kind = next((kind for mark, kind in _MARKS.items() if row.startswith(mark)), "source")
    return Line(kind, row.removeprefix(">> ").removeprefix("!! "))
