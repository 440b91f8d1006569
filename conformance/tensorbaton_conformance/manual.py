"""Writes the manual's pages that come from the checks: `python -m tensorbaton_conformance.manual docs`."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .contracts import CONTRACTS
from .registry import Check, load_checks

_NOTICE = "<!-- Generated: python -m tensorbaton_conformance.manual docs -->"


def pages() -> dict[str, str]:
    checks = load_checks()
    return {"rules.md": _rules(checks), "upstream.md": _upstream(checks)}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _needs(check: Check) -> str:
    claims = [f"`{need.partition('.')[2]}`" for need in sorted(check.needs)]
    return ", ".join(claims + ["a GPU"] * check.gpu)


def _rules(checks: list[Check]) -> str:
    blocks = [
        "# Rules",
        _NOTICE,
        f"The suite has {len(checks)} checks. One that needs nothing applies to the core of its contract. "
        "[Adapting your implementation](adapting.md) explains levels and capabilities.",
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
    return "\n\n".join(blocks) + "\n"


def _upstream(checks: list[Check]) -> str:
    rows = [(*check.upstream.split(" ", 1), f"`{check.id}`") for check in checks if check.upstream]
    blocks = [
        "# The upstream tests",
        _NOTICE,
        f"Each of the {len(rows)} tests of the five original systems is mirrored by one check, with its intent "
        "and sizes. The checks synchronise where the tests slept, compare floats with a tolerance, use random "
        "data where the tests used constants, compare logits rather than a saturated softmax, and fail where a "
        "test silently checked nothing. [Rules](rules.md) says what each one demands.",
        _table(("system", "test", "check"), rows),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    for name, text in pages().items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
