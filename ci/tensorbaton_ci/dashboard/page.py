"""Fills the page's template."""

import contextlib
import functools
import hashlib
import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import jinja2

from tensorbaton_ci.attention import gist, known_failures, needing_attention
from tensorbaton_ci.dashboard import charts, details, peers
from tensorbaton_ci.history.outcomes import Cell, Column
from tensorbaton_ci.history.series import Series
from tensorbaton_ci.output import text
from tensorbaton_ci.overview import FailedCase, Gated, Overview, read_overview
from tensorbaton_ci.runs import Run
from tensorbaton_conformance.files import make_way, write_output
from tensorbaton_conformance.git import git
from tensorbaton_conformance.results import Status
from tensorbaton_conformance.settings import settings_file

# Each status has a shape of its own, so that colour is never the only sign.
_MARKS = {
    Status.PASSED: "✓",
    Status.FAILED: "✕",
    Status.TIMEOUT: "∞",
    Status.CRASHED: "!",
    Status.KNOWN: "≈",
    Status.NOT_RUN: "?",
    Status.UNSUPPORTED: "\N{EN DASH}",
}
# How our page begins, now and in version 0.1.0. A page that merely quotes either is not ours.
_OURS = (
    r'\A\s*<!doctype html>\s*<html lang="en">\s*<head>\s*(<meta [^>]*>\s*)*'
    r'(<meta name="generator" content="tensorbaton">|<title>(\(\d+\) )?tensorbaton report</title>)'
)

Rows = dict[str, dict[str, list[Cell | None]]]
"""By group and id, each column's result."""


def page_in(out: Path) -> Path:
    """Where the page goes. Someone else's file there is refused; an earlier page stays until it is replaced."""
    make_way(out / "index.html", _OURS, remove=False)
    return out / "index.html"


def write_report(paths: Sequence[Path], out: Path, name: str | None = None) -> Path:
    """Writes `out/index.html` from run files and folders of them, and returns its path."""
    page, overview = page_in(out), read_overview(paths)
    write_output(page, _render(overview, name or _project_name(overview)))
    return page


def _project_name(overview: Overview) -> str:
    if path := settings_file():
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for table in (settings.get("project"), settings.get("tool", {}).get("poetry")):
            if isinstance(table, dict) and table.get("name"):
                return str(table["name"])
    if recorded := [run.project for run in overview.bench_runs if run.project]:
        return recorded[-1]
    with contextlib.suppress(OSError):
        return Path(git("rev-parse", "--show-toplevel")).name
    return Path.cwd().name


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tensorbaton_ci.dashboard"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    helpers = [text.byte_count, text.change, text.counted, text.duration, text.figure, text.rate]
    helpers += [text.printable, charts.sparkline, details.blocks, anchor, gist, rows_of]
    environment.filters.update({helper.__name__: helper for helper in helpers})
    return environment.get_template("page.html.j2")


def _render(overview: Overview, project: str) -> str:
    curves = charts.scaling_curves(overview.current)
    trends = sorted((series for series in overview.series if len(series.medians) > 1), key=_urgency)
    runs: list[Run] = [*overview.bench_runs, *(column.run for column in overview.all_columns)]
    standings = peers.standings(overview.current)
    items, known = needing_attention(overview), known_failures(overview)
    subjects = [column.subject for column in overview.columns] + [one.key.subject for one in overview.series]
    subjects += [subject for subject, _ in [*overview.failed_cases, *overview.gated]]
    groups = [group for column in overview.all_columns for group in rows_of([column])]
    groups += [one.latest.group for one in overview.series] + [item.contract for item in items]
    page = _template().render(
        project=project,
        overview=overview,
        items=items,
        known=known,
        standings=standings,
        against_peers=peers.against_peers(overview.current, standings),
        subjects=[*dict.fromkeys(filter(None, subjects))],
        groups=[*dict.fromkeys(filter(None, groups))],
        curves=curves,
        trends=trends,
        data=charts.chart_data(overview, curves, trends),
        machines=list(dict.fromkeys(run.machine for run in reversed(overview.bench_runs))),
        newest=max(runs, key=lambda run: run.time),
        marks=_MARKS,
    )
    # Plotly goes in last: it is megabytes long, holds control characters, and not every page has a chart.
    plotly = resources.files("plotly").joinpath("package_data/plotly.min.js") if curves or trends else None
    script = f"<script>{plotly.read_text('utf-8')}</script>" if plotly else ""
    return text.printable(page).replace("<!-- plotly -->", script)


def rows_of(columns: Sequence[Column]) -> Rows:
    """A rule that no implementation offers has no row."""
    rows: Rows = defaultdict(dict)
    for column in columns:
        for id, cell in column.cells.items():
            if cell.check.status is not Status.UNSUPPORTED or cell.change:
                rows[cell.check.contract][id] = [one.cells.get(id) for one in columns]
    return dict(rows)


def _urgency(series: Series) -> tuple[bool, int, int]:
    newest_slowdown = max((series.positions[step.index] for step in series.standing_slowdowns), default=-1)
    return series.commits_absent > 0, -newest_slowdown, -bool(series.steps)


def anchor(target: Cell | Series | FailedCase | Gated | charts.Curve, section: str = "") -> str:
    """An element id that is safe in an address and stays the same from one build of the page to the next."""
    match target:
        case Cell():
            section, name = "test" if target.run.is_junit else "check", target.check.id
            identity = name
        case FailedCase():
            section, name = "failed", target.result.id
            identity = repr((target.run.subject, name))
        case Gated():
            section, name = "gate", target.case.id
            identity = repr((target.run.subject, name))
        case Series():
            section = section or ("trend" if len(target.medians) > 1 else "timing")
            name, identity = target.key.id, repr(target.key)
        case charts.Curve():
            section, name, identity = "curve", target.name, repr((target.name, target.axis, target.machine))
    slug = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-")
    suffix = "" if slug == identity else "-" + hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
    return f"{section}-{slug}{suffix}"
