"""Fills the page's template."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import jinja2

from tensorbaton_ci.attention import needing_attention
from tensorbaton_ci.dashboard import charts
from tensorbaton_ci.history.series import Series
from tensorbaton_ci.output import text
from tensorbaton_ci.overview import Cell, Overview, read_overview
from tensorbaton_ci.runs import Run
from tensorbaton_conformance.files import make_way, write_output
from tensorbaton_conformance.results import Result, Status

# Each status has a shape of its own, so that colour is never the only sign.
_MARKS = {
    Status.PASSED: "✓",
    Status.FAILED: "✕",
    Status.TIMEOUT: "∞",
    Status.CRASHED: "!",
    Status.KNOWN: "≈",
    Status.UNSUPPORTED: "\N{EN DASH}",
    Status.NOT_RUN: "?",
}
_RATIO_REACH = 32


def page_in(out: Path) -> Path:
    """Where the page goes. Someone else's file there is refused; an earlier page stays until it is replaced."""
    make_way(out / "index.html", r"<title>(\(\d+\) )?tensorbaton report</title>", remove=False)
    return out / "index.html"


def write_report(paths: Sequence[Path], out: Path) -> Path:
    """Writes `out/index.html` from run files and folders of them, and returns its path."""
    page = page_in(out)
    write_output(page, _render(read_overview(paths)))
    return page


def _render(overview: Overview) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tensorbaton_ci.dashboard"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    helpers = [text.byte_count, text.change, text.counted, text.duration, text.figure, text.rate]
    helpers += [text.printable, charts.sparkline, anchor, ratio_position]
    environment.filters.update({helper.__name__: helper for helper in helpers})

    curves = charts.scaling_curves(overview.current)
    trends = sorted((series for series in overview.series if len(series.medians) > 1), key=_urgency)
    runs: list[Run] = [*overview.bench_runs, *(column.run for column in overview.columns)]
    page = environment.get_template("page.html.j2").render(
        overview=overview,
        items=needing_attention(overview),
        contracts=_rules_by_contract(overview),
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


def _rules_by_contract(overview: Overview) -> dict[str, dict[str, Result]]:
    contracts: defaultdict[str, dict[str, Result]] = defaultdict(dict)
    for column in overview.columns:
        for cell in column.cells.values():
            contracts[cell.check.contract].setdefault(cell.check.id, cell.check)
    return dict(contracts)


def _urgency(series: Series) -> tuple[bool, int, int]:
    newest_slowdown = max((series.positions[step.index] for step in series.standing_slowdowns), default=-1)
    return series.commits_absent > 0, -newest_slowdown, -bool(series.steps)


def anchor(target: Cell | Result | Series | charts.Curve, section: str = "") -> str:
    """An element id that is safe in an address and stays the same from one build of the page to the next."""
    match target:
        case Cell():
            return anchor(target.check)
        case Result():
            section, name, identity = "check", target.id, target.id
        case Series():
            section = section or ("trend" if len(target.medians) > 1 else "timing")
            name, identity = target.key.id, repr(target.key)
        case charts.Curve():
            section, name, identity = "curve", target.name, repr((target.name, target.axis, target.machine))
    slug = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-")
    suffix = "" if slug == identity else "-" + hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
    return f"{section}-{slug}{suffix}"


def ratio_position(ratio: float) -> float:
    """Percent along a logarithmic bar whose middle is a ratio of 1."""
    within_reach = min(max(ratio, 1 / _RATIO_REACH), _RATIO_REACH)
    return round(50 + 50 * math.log(within_reach, _RATIO_REACH), 1)
