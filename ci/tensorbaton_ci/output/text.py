"""Quantities in words, and users' text made inert."""

import re
import sys
from collections.abc import Iterable, Sequence

OUR_MARKDOWN = r"\A## (Needs attention: |Benchmarks( regressed)?, \d)"
"""How our job summaries begin."""

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# Markup, and what GitHub turns into a link, a mention, an emoji or mathematics.
_MARKDOWN = re.compile(r"[\\`*\[\]|~#$@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.|^[-+=]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def printable(text: str) -> str:
    """Spells out the characters that would steer a terminal or spoil an XML file."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def complain(problem: object) -> None:
    print(f"tensorbaton: {printable(str(problem))}", file=sys.stderr)


def shortened(text: str, most: int) -> str:
    """The end is kept too, since a report ends with its error, its schedule and its replay command."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters left out]\n{text[-most // 2 :]}"


def without_tags(text: str) -> str:
    """For places that read some HTML but not the entities of quotation marks."""
    return printable(text).translate(_ENTITIES)


def markdown_text(text: str) -> str:
    """One line of Markdown that shows exactly `text`."""
    return _MARKDOWN.sub(r"\\\g<0>", printable(" ".join(text.split()))).translate(_ENTITIES)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[*map(markdown_text, header)], ["---"] * len(header)]
    lines += [[*map(markdown_text, row)] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _scaled(value: float | None, base: int, units: Sequence[str]) -> str:
    if value is None:
        return ""
    for unit in units[:-1]:
        if value < 999.5:
            return f"{value:.3g} {unit}"
        value /= base
    return f"{figure(value)} {units[-1]}"


def figure(value: float) -> str:
    """Three significant digits, and no exponent for large values."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float | None) -> str:
    return _scaled(seconds and seconds * 1e9, 1000, ["ns", "µs", "ms", "s"])


def byte_count(count: float | None) -> str:
    return _scaled(count, 1024, ["B", "KiB", "MiB", "GiB"])


def rate(value: float | None, unit: str) -> str:
    if unit in ("B/s", "bytes/s"):
        return _scaled(value, 1024, ["B/s", "KiB/s", "MiB/s", "GiB/s"])
    return "" if value is None else f"{figure(value)} {unit}"


def change(ratio: float) -> str:
    """A ratio of times as a percentage, or as a factor once that reads better."""
    return f"{ratio - 1:+.1%}" if ratio < 2 else f"{figure(ratio)}x"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
