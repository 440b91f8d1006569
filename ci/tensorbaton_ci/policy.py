"""Thresholds and aliases, as `[tool.tensorbaton]` sets them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from tensorbaton_ci.runs import TimedCase

_TABLE = "tool.tensorbaton"
_T = TypeVar("_T")


@dataclass(frozen=True)
class Policy:
    """How much slower each case may get, and which cases have been renamed."""

    default: float = 0.10
    contended: float = 0.20
    thresholds: Mapping[str, float] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], usual: "Policy | None" = None) -> Self:
        """`usual` has the thresholds for a project that sets none."""
        usual = usual or cls()
        default = _fraction(settings.get("threshold", usual.default), f"[{_TABLE}] threshold")
        contended = max(default, usual.contended)
        if "contended-threshold" in settings:
            contended = _fraction(settings["contended-threshold"], f"[{_TABLE}] contended-threshold")
        thresholds = {
            pattern: _fraction(value, f"[{_TABLE}.thresholds] {pattern!r}")
            for pattern, value in _entries(settings.get("thresholds", {}), "thresholds")
        }
        aliases = dict(_entries(settings.get("aliases", {}), "aliases"))
        for old, new in aliases.items():
            if not isinstance(new, str) or not new:
                raise ValueError(
                    f"[{_TABLE}.aliases] {old!r} must give the new name as a string, not {new!r}"
                )
        policy = cls(default, contended, thresholds, aliases)
        for old in aliases:
            policy.current_name(old)
        return policy

    def overridden(self, threshold: str | None) -> Self:
        """With `--threshold` for every case that has no threshold of its own."""
        if threshold is None:
            return self
        is_fraction = re.fullmatch(r"0?\.\d+", threshold)
        fraction = _fraction(float(threshold) if is_fraction else threshold, "--threshold")
        return replace(self, default=fraction, contended=fraction)

    def threshold(self, case_id: str, contended: bool = False) -> float:
        """The tolerated slowdown as a fraction. Of the patterns that match, the longest wins."""
        matching = [
            pattern
            for pattern in self.thresholds
            if any(_matches(pattern, name) for _, name, _ in _spellings(case_id))
        ]
        if matching:
            return self.thresholds[max(matching, key=len)]
        return self.contended if contended else self.default

    def current_name(self, case_id: str) -> str:
        """The id after every rename."""
        trail = [case_id]
        while (renamed := self._renamed_once(trail[-1])) != trail[-1]:
            if renamed in trail or len(trail) > len(self.aliases):
                raise ValueError(f"[{_TABLE}.aliases] go round in a circle: {' -> '.join([*trail, renamed])}")
            trail.append(renamed)
        return trail[-1]

    def renamed(self, cases: Mapping[str, _T]) -> Mapping[str, _T]:
        """The cases of one run under their current names. A rename never displaces another case."""
        if not self.aliases:
            return cases
        named: dict[str, _T] = {}
        for case_id, case in cases.items():
            name = self.current_name(case_id)
            named[case_id if name in cases or name in named else name] = case
        return named

    def renamed_cases(self, cases: Iterable[TimedCase]) -> dict[tuple[str, str], TimedCase]:
        """The same for a stored run, which may time several implementations: by (subject, name)."""
        by_subject: defaultdict[str, dict[str, TimedCase]] = defaultdict(dict)
        for case in cases:
            by_subject[case.subject][case.id] = case
        return {
            (subject, name): case
            for subject, by_id in by_subject.items()
            for name, case in self.renamed(by_id).items()
        }

    def _renamed_once(self, case_id: str) -> str:
        for file, name, parameters in _spellings(case_id):
            if (new := self.aliases.get(name)) is not None:
                return ("" if "::" in new else file) + new + parameters
        return case_id


def _spellings(case_id: str) -> Iterator[tuple[str, str, str]]:
    """Settings may leave out the `file::` and the `[parameters]`: (before, name, after) for each way."""
    head, bracket, tail = case_id.partition("[")
    file, colons, test = head.rpartition("::")
    yield "", case_id, ""
    yield "", head, bracket + tail
    yield file + colons, test + bracket + tail, ""
    yield file + colons, test, bracket + tail


def _matches(pattern: str, name: str) -> bool:
    # Not fnmatch: the brackets in ids are meant literally.
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name) is not None


def _entries(table: object, title: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The entries of a table. TOML nests an unquoted `staging.put = ...`, so dots are put back."""
    if not isinstance(table, Mapping):
        raise ValueError(f"[{_TABLE}] {title} must be a table, not {table!r}")
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _entries(value, title, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _fraction(value: object, where: str) -> float:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*%\s*", value)):
        fraction = float(match[1]) / 100
    elif isinstance(value, int | float) and not isinstance(value, bool) and value <= 1:
        fraction = float(value)
    else:
        fraction = math.nan
    if not fraction > 0:
        raise ValueError(
            f'{where} is {value!r}; write a percentage such as "15%", or a fraction such as 0.15'
        )
    return fraction
