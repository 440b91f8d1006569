"""In which functions a slower case's time grew."""

import re
import sysconfig
from collections import defaultdict
from pathlib import Path

from tensorbaton_benchmarks.sampling import Place

from ..verdicts import Growth
from .alternation import Timed
from .sessions import Side

_MOST_NAMED = 5
_LEAST_SHARE = 0.1
_WAITING = re.compile(r"/(threading|queue|selectors|subprocess|connection|futures/(thread|_base))\.py$")
_LIBRARY = re.compile(
    rf"<frozen|{re.escape(sysconfig.get_path('stdlib'))}/|.*/(site|dist)-packages/|.*/tensorbaton_(benchmarks|conformance|ci)/"
)

_Function = tuple[str, str, bool]
"""Its file, its name, and whether it waits there for another thread or process."""


def growth(sides: tuple[Side, Side], rounds: list[Timed], seconds: tuple[float, float]) -> list[Growth]:
    """`rounds` were profiled. `seconds` are the times of a call without the profiler, which the shares are of."""
    lines: dict[_Function, int] = {}
    old, new = (_seconds(*one, lines) for one in zip(sides, rounds, seconds, strict=True))
    grown = [one for one in new if new[one] - old[one] > _LEAST_SHARE * (seconds[1] - seconds[0])]
    # Whoever waits for the slow part waits longer, but is not the cause.
    grown.sort(key=lambda one: (one[2], old[one] - new[one]))
    working = [one for one in grown if not one[2]]
    if sum(new[one] - old[one] for one in working) > (seconds[1] - seconds[0]) / 2:
        grown = working
    return [
        Growth(f"{name} (waiting)" if waits else name, f"{file}:{lines[one]}", old[one], new[one])
        for one in grown[:_MOST_NAMED]
        for file, name, waits in [one]
    ]


def _seconds(side: Side, timed: Timed, call: float, lines: dict[_Function, int]) -> dict[_Function, float]:
    """Time in a library counts for the function of the project that called it."""
    spent: dict[_Function, float] = defaultdict(float)
    for profile in timed.profiles:
        total = sum(seconds for (calling, _, _), seconds in profile.items() if calling)
        for (calling, idle, stack), seconds in profile.items():
            own = [place for place in stack if not _LIBRARY.match(place.file)]
            waits = idle or bool(stack and _WAITING.search(stack[0].file))
            if stack and (own or calling or not waits):
                place = (own or stack)[0]
                lines[function := (_file(side, place), place.function, waits)] = place.line
                spent[function] += call * seconds / total / len(timed.profiles)
    return spent


def _file(side: Side, place: Place) -> str:
    file = Path(side.plain(place.file))
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
