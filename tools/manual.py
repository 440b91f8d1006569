"""Writes the manual's generated pages: `python tools/manual.py`. With a folder, it builds the site there instead."""

import argparse
import inspect
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer.main

import tensorbaton
import tensorbaton_conformance
from tensorbaton._mxnet.attributes import REQUIRED
from tensorbaton._mxnet.operators import TABLE
from tensorbaton_benchmarks.cases import CASES, OPERATIONS
from tensorbaton_ci.cli import app
from tensorbaton_conformance.contracts import CONTRACTS
from tensorbaton_conformance.pytest_plugin import interleave, options
from tensorbaton_conformance.registry import Check, load_checks

ROOT = Path(__file__).parents[1]
_NOTICE = "<!-- Generated: python tools/manual.py -->"
_FOR_THE_PLUGIN = {
    "first_run",
    "held_back_by",
    "asked_transport",
    "transport_for",
}  # methods that are not public


def pages() -> dict[Path, str]:
    checks = load_checks()
    made = {
        "rules": _rules(checks),
        "upstream": _upstream(checks),
        "operators": _operators(),
        "commands": _commands(),
        "api": _api(),
    }
    return {
        ROOT / f"docs/reference/{name}.md": "\n\n".join([title, _NOTICE, *blocks]) + "\n"
        for name, (title, *blocks) in made.items()
    }


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _needs(check: Check) -> str:
    claims = [f"`{need.partition('.')[2]}`" for need in sorted(check.needs)]
    return ", ".join(claims + ["a GPU"] * check.gpu)


def _rules(checks: list[Check]) -> list[str]:
    blocks = [
        "# Rules",
        f"The suite has {len(checks)} checks. One that needs nothing applies to the core of its contract. "
        "[The guide](../guides/checking.md) explains levels and capabilities.",
    ]
    for contract in CONTRACTS.values():
        own = [check for check in checks if check.contract == contract.name]
        core = ", ".join(f"`{usage}`" for usage in contract.usages if usage.needs is None)
        needs = [
            (
                f"`{part}`",
                f"not claimed: offered by {'having' if isinstance(path, str) else 'taking'} `{path}`",
            )
            for part, path in contract.parts.items()
        ]
        needs += [(f"`{name}`", meaning) for name, meaning in contract.capabilities.items()]
        blocks += [
            f"## {contract.name}",
            *([f"The core is called as {core}."] if core else []),
            _table(("capability", "meaning"), needs),
            _table(
                ("check", "level", "needs", "rule"),
                ((f"`{check.id}`", check.level, _needs(check), check.rule) for check in own),
            ),
        ]
    return blocks


def _upstream(checks: list[Check]) -> list[str]:
    rows = [(*check.upstream.split(" ", 1), f"`{check.id}`") for check in checks if check.upstream]
    return [
        "# The upstream tests",
        f"Each of the {len(rows)} tests of the five original systems is mirrored by one check, with its intent "
        "and sizes. The checks synchronise where the tests slept, compare floats with a tolerance, use random "
        "data where the tests used constants, compare logits rather than a saturated softmax, and fail where a "
        "test silently checked nothing. [Rules](rules.md) says what each one demands.",
        _table(("system", "test", "check"), rows),
    ]


def _operators() -> list[str]:
    def attribute_text(key: str, attribute: Any) -> str:
        if attribute.default is REQUIRED:
            text = f"**`{key}`**"
        else:
            text = f"`{key}`" if attribute.default in (None, (), "") else f"`{key}={attribute.default}`"
        return f"{text} ({' / '.join(attribute.choices)})" if attribute.choices else text

    def row(operator: Any) -> list[str]:
        name, *aliases = (f"`{name}`" for name in operator.names.split())
        inputs = ", ".join(operator.inputs)
        if operator.count is not None:
            *always, last = operator.inputs
            inputs = f"{', '.join(always)} \\[, {last}]" if always else f"{last}, ..."
        attributes = ", ".join(attribute_text(*item) for item in operator.attributes.items())
        return [name + " (CPU only)" * (not operator.on_gpu), ", ".join(aliases), inputs, attributes]

    return [
        "# Operators",
        "A [cached op](../primitives/cached-ops.md) runs these operators, with MXNet 1.9.1's meaning at inference. Any "
        "other operator, attribute or value is refused when the op is built.",
        "A **bold** attribute is required. The others show their default, if they have a fixed one. An empty `stride` "
        "or `dilate` means 1 along each axis, and an empty `pad` or `adj` means 0. Attributes that only steer training "
        "or cuDNN, such as `momentum` and `workspace`, are checked and have no effect. Any node may also carry "
        "`__name__` keys, and keys that end in `ctx_group`, `lr_mult`, `wd_mult`, `force_mirroring` or `mirror_stage`.",
        _table(("operator", "also called", "inputs", "attributes"), map(row, TABLE)),
    ]


class _PytestOptions(list[tuple[str, str]]):
    """Stands in for pytest's parser."""

    def getgroup(self, name: str) -> "_PytestOptions":
        return self

    def addoption(self, flag: str, help: str, metavar: str = "", **_: object) -> None:
        self.append((f"`{flag} {metavar}`".replace(" `", "`"), f"{help[0].upper()}{help[1:]}."))


def _commands() -> list[str]:
    def row(parameter: Any) -> tuple[str, str]:
        flags = ", ".join(flag for flag in parameter.opts if flag.startswith("-"))
        value = parameter.metavar or ("" if getattr(parameter, "is_flag", False) else parameter.name.upper())
        default = getattr(parameter.default, "value", parameter.default)
        meaning = parameter.help or "These go to pytest."
        shown = f" Default: `{default}`." if default is not None and default is not False else ""
        return f"`{' '.join(filter(None, [flags, value]))}`", meaning + shown

    blocks = ["# Commands", "Each is run as `tensorbaton COMMAND`."]
    for name, command in typer.main.get_command(app).commands.items():
        blocks += [f"## {name}", command.help]
        blocks += [_table(("argument", "meaning"), map(row, command.params))] * bool(command.params)
    flags = _PytestOptions()
    for module in (options, interleave):
        module.pytest_addoption(flags)
    cases = {}
    for case in CASES.values():
        parameters, peers = cases.setdefault(case.name, ({}, {}))
        parameters |= dict.fromkeys(f"`{name}`" for name in case.params)
        peers |= dict.fromkeys(baseline.name for baseline in case.baselines)
    rows = [(f"`{name}`", OPERATIONS[name], *map(", ".join, lists)) for name, lists in cases.items()]
    return [
        *blocks,
        "## pytest's options",
        _table(("option", "meaning"), flags),
        "## Benchmark cases",
        _table(("case", "one operation", "parameters", "beside"), rows),
    ]


def public_names() -> Iterator[tuple[str, Any]]:
    """With their methods and properties."""
    for package in (tensorbaton, tensorbaton_conformance):
        yield package.__name__, package
        for name in package.__all__:
            if callable(value := getattr(package, name)):
                yield name, value
            for member, part in inspect.getmembers(value) if inspect.isclass(value) else ():
                is_ours = str(getattr(getattr(part, "fget", part), "__module__", "")).startswith(
                    "tensorbaton"
                )
                is_public = member not in _FOR_THE_PLUGIN and not member.startswith("_")
                is_public |= member == "__call__" and name == "CachedOp"
                if (
                    is_ours
                    and is_public
                    and name != "DiskFile"
                    and (inspect.isroutine(part) or hasattr(part, "fget"))
                ):
                    yield f"{name}.{member}", part


def _signature(name: str, value: Any) -> str:
    """Without the types, which would drown it."""
    if not callable(value) or (
        inspect.isclass(value) and name in ("Group", "Segment", "SharedStorage", "Status", "Trial")
    ):
        return ""
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return ""
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"    {name}{inspect.Signature(plain)}".replace("Ellipsis", "...").replace(
        "<class 'Exception'>", "Exception"
    )


def _as_markdown(docstring: str) -> str:
    """Google's sections become lists."""

    def section(match: re.Match[str]) -> str:
        items = re.sub(r"\n {8}", " ", match[2]).strip()
        if match[1] in ("Returns", "Yields"):
            return f"**{match[1]}:** {' '.join(items.split())}\n"
        return (
            f"**{match[1].replace('Args', 'Arguments')}**\n\n"
            + re.sub(r"(?m)^ *([^:]+):", r"- `\1`:", items)
            + "\n"
        )

    return re.sub(
        r"(?m)^(Args|Attributes|Returns|Yields|Raises):\n((?: {4}.*\n?)+)", section, docstring
    ).strip()


def _api() -> list[str]:
    blocks = [
        "# API",
        "The public names are those on this page, imported straight from `tensorbaton` or `tensorbaton_conformance`, "
        "and `tensorbaton_conformance.networks`. `tensorbaton_conformance.checks` has the same names for writing "
        "checks. `tensorbaton.CAPABILITIES` is the set of [capabilities](rules.md) that the reference claims. Every "
        "other path may change.",
    ]
    for name, value in public_names():
        if inspect.ismodule(value):
            blocks.append(f"## {name}")
        else:
            heading = f"{'####' if '.' in name else '###'} {name}".replace("__", "\\_\\_")
            blocks += filter(
                None, [heading, _signature(name, value), _as_markdown(inspect.getdoc(value) or "")]
            )
    return blocks


def build_site(folder: Path) -> int:
    """From a copy with the repository's layout, so that the pages' links hold on both."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        for name in ("docs", "examples"):
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("README.md", "CHANGELOG.md", "LICENSE"):
            shutil.copy(ROOT / name, source)
        settings = shutil.copy(ROOT / "tools/mkdocs.yml", scratch)
        command = [
            sys.executable,
            "-m",
            "mkdocs",
            "build",
            "--strict",
            "-f",
            settings,
            "-d",
            folder.resolve(),
        ]
        return subprocess.run(command, timeout=600).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", nargs="?", type=Path)
    if site := parser.parse_args().site:
        sys.exit(build_site(site))
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
