"""In which functions a slower case's time grew."""

import re
import sysconfig
from collections import defaultdict
from pathlib import Path

from tensorbaton_benchmarks.sampling import Place

from ..verdicts import Growth
from .alternation import Timed
from .project import differ
from .sessions import Side

_MOST_NAMED = 5
_LEAST_SHARE = 0.05
_WAITING = re.compile(r"/(threading|queue|selectors|subprocess|connection|futures/(thread|_base))\.py$")
_LIBRARY = re.compile(
    rf"<frozen|{re.escape(sysconfig.get_path('stdlib'))}/|.*/(site|dist)-packages/|.*/tensorbaton_(benchmarks|conformance|ci)/"
)

_WAITS, _CALLS = " (waiting)", " (with all that it calls)"
_Function = tuple[str, str, str]
"""Its file, its name, and which of its time is meant: its own, or one of the two above."""


def growth(sides: tuple[Side, Side], rounds: list[Timed], seconds: tuple[float, float]) -> list[Growth]:
    """`rounds` were profiled. `seconds` are the times of a call without the profiler, which the shares are of."""
    old, new = (_Spent(*one) for one in zip(sides, rounds, seconds, strict=True))
    total = seconds[1] - seconds[0]

    def gain(function: _Function) -> float:
        return new.seconds[function] - old.seconds[function]

    grown = sorted((one for one in new.seconds if gain(one) > _LEAST_SHARE * total), key=gain, reverse=True)
    working, waiting, callers = ([one for one in grown if one[2] == how] for how in ("", _WAITS, _CALLS))
    # Whoever waits for the slow part waits longer, but is not the cause.
    named = (working if sum(map(gain, working)) > total / 2 else working + waiting)[:_MOST_NAMED]
    # The time may be spent in unchanged functions, which a changed one now calls more.
    changed = [one for one in callers if gain(one) > total / 2 and _has_changed(sides, one[0])]
    innermost = max(changed, key=lambda one: new.depths[one[:2]], default=None)
    if innermost and not any(one[:2] == innermost[:2] for one in named):
        named.insert(0, innermost)
    return [
        Growth(one[1] + one[2], f"{one[0]}:{new.lines[one[:2]]}", old.seconds[one], new.seconds[one])
        for one in named
    ]


def _has_changed(sides: tuple[Side, Side], file: str) -> bool:
    old, new = sides[0].tree, sides[1].tree
    return bool(old and new and (new / file).is_file() and differ(old / file, new / file))


class _Spent:
    """Time in a library counts for the function of the project that called it."""

    def __init__(self, side: Side, timed: Timed, call: float) -> None:
        self.seconds: dict[_Function, float] = defaultdict(float)
        self.lines: dict[tuple[str, str], int] = {}
        self.depths: dict[tuple[str, str], int] = defaultdict(int)
        for profile in timed.profiles:
            total = len(timed.profiles) * sum(
                seconds for (calling, _, _), seconds in profile.items() if calling
            )
            for (calling, idle, stack), seconds in profile.items():
                own = [place for place in stack if not _LIBRARY.match(place.file)]
                waits = idle or bool(stack and _WAITING.search(stack[0].file))
                if stack and (own or calling or not waits):
                    lines = {(_file(side, place), place.function): place.line for place in own or stack[:1]}
                    self.lines |= lines
                    self.seconds[*next(iter(lines)), _WAITS if waits else ""] += call * seconds / total
                    for depth, function in enumerate(reversed(lines) if not waits else ()):
                        self.depths[function] = max(self.depths[function], depth)
                        self.seconds[*function, _CALLS] += call * seconds / total


def _file(side: Side, place: Place) -> str:
    file = Path(side.plain(place.file))
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
