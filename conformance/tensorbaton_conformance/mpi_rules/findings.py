"""A broken rule, with each rank's call and source line side by side."""

import linecache
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .calls import ANY, COLLECTIVE, SEND, WAIT, Call, Communicator, Data, Share

_MOST_ROWS = 24
_MOST_SHARES = 8

Row = tuple[int, Call | str]
"""A rank, and its call or some words about it."""


@dataclass(frozen=True)
class Finding:
    fault: str
    rows: list[Row]
    after_the_end: bool = False
    """Whether it comes of a rank that has finished, whose own failure would then be the cause."""
    stuck: bool = False

    def text(self, communicators: Mapping[str, Communicator]) -> str:
        by_rank: dict[int, list[tuple[str, str]]] = {}
        for rank, what in self.rows:
            by_rank.setdefault(rank, []).extend(_cells(what, communicators))
        alike: dict[tuple[tuple[str, str], ...], list[int]] = {}
        for rank, cells in by_rank.items():
            alike.setdefault(tuple(cells), []).append(rank)
        table = [
            ("" if line else named(ranks), *cell)
            for cells, ranks in alike.items()
            for line, cell in enumerate(cells)
        ]
        shown = table[:_MOST_ROWS]
        widths = [max(len(row[column]) * bool(row[2] or not column) for row in shown) for column in (0, 1)]
        lines = [f"  {who:{widths[0]}}  {what:{widths[1]}}  {where}".rstrip() for who, what, where in shown]
        more = [f"  and {len(table) - len(shown)} more lines"] * (len(table) > len(shown))
        return "\n".join([f"MPI: {self.fault}", "", *lines, *more])


def named(ranks: Iterable[int]) -> str:
    distinct = sorted(set(ranks))
    if len(distinct) > 3 and distinct[-1] - distinct[0] == len(distinct) - 1:
        return f"ranks {distinct[0]} to {distinct[-1]}"
    return f"rank{'s' * (len(distinct) > 1)} {', '.join(map(str, distinct))}"


def _cells(what: Call | str, communicators: Mapping[str, Communicator]) -> list[tuple[str, str]]:
    if isinstance(what, str):
        return [(what, "")]
    file, line, test_file, test_line = what.site
    cells = [(_written(what, communicators), _source(file, line))]
    return cells + [("", f"from {_source(test_file, test_line)}")] * bool(test_file)


def _source(file: str, line: int) -> str:
    near = os.path.relpath(file) if os.path.isabs(file) else file
    return f"{file if near.startswith('..') else near}:{line}: {linecache.getline(file, line).strip()}"


def _written(call: Call, communicators: Mapping[str, Communicator]) -> str:
    if call.kind == WAIT:
        return f"{call.name}()"
    gives, takes = _share(call.gives), _share(call.takes)
    parts = (
        [f"sends {gives}", f"receives {takes}"] if gives and takes and gives != takes else [gives or takes]
    )
    if call.kind == COLLECTIVE:
        parts += [call.setting or "", "" if call.peer is None else f"root={call.peer}"]
    else:
        peer, tag = ("any" if one == ANY else one for one in (call.peer, call.tag))
        parts += [f"{'dest' if call.kind == SEND else 'source'}={peer}", f"tag={tag}"]
    return f"{communicators[call.comm].name}.{call.name}({', '.join(filter(None, parts))})"


def _share(share: Share) -> str:
    if share is None or isinstance(share, Data):
        return share.label if share else ""
    labels = [one.label if one else "-" for one in share[:_MOST_SHARES]] + ["..."] * (
        len(share) > _MOST_SHARES
    )
    return f"[{', '.join(labels)}]"
