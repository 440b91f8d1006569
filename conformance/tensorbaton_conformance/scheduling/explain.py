"""A failing run in words: a column for each thread, with time running down."""

import itertools
import sys
from collections.abc import Container

from .diagnosis import AFTER_THE_TEST, where
from .places import Kind, Place
from .runs import Ending, Run, Stuck, Turn
from .schedule import Schedule
from .strategies import Replay
from .tearing import HALF_DONE
from .threads import SLEEP

_WIDTH, _LONGEST_LINE = 150, 100
_NARROWEST, _WIDEST = 24, 64
_FIRST_LINES, _LAST_LINES = 2, 5  # of a turn
_FIRST_TURNS, _LAST_TURNS, _MOST_SWITCHES = 6, 10, 8
_CALLS = (Kind.CALL, Kind.STAR_CALL, Kind.LOOP, Kind.WITH, Kind.PRIMITIVE)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"


def explain(run: Run, shared: Container[Place]) -> str:
    turns = run.turns
    # Of a long run: its beginning, its end, and what surrounds the first forced switches.
    forced = [index for index, turn in enumerate(turns) if turn.ending is Ending.SWITCHED][:_MOST_SWITCHES]
    shown = {*range(_FIRST_TURNS), *range(len(turns) - _LAST_TURNS, len(turns))}
    shown.update(index + step for index in forced for step in range(4))
    cells: list[tuple[int, list[str]]] = []
    for visible, group in itertools.groupby(enumerate(turns), lambda entry: entry[0] in shown):
        stretch = [turn for _, turn in group]
        if visible or len(stretch) < 4:
            cells += [(turn.thread, _lines(run, turn)) for turn in stretch]
        else:
            cells.append((0, [f"... {len(stretch)} turns of all threads ..."]))
    return "\n".join([_columns(run.names, cells), *_needs(run, shared)])


def _lines(run: Run, turn: Turn) -> list[str]:
    spots = [(place.file, place.line, place.source) for place in turn.places if place.source]
    lines = [f"{where(file, line)}  {source}" for (file, line, source), _ in itertools.groupby(spots)]
    if len(lines) > _FIRST_LINES + _LAST_LINES + 1:
        lines[_FIRST_LINES:-_LAST_LINES] = ["..."]
    action = turn.places[-1].action if turn.places else ""
    words = turn.places[-1].words if turn.places else "its next step"
    if turn.timed_out:
        lines.insert(0, "(its time is up)")
    if turn.ending is Ending.SWITCHED:
        lines.append(f">> stopped {action}" if action == HALF_DONE else f">> stopped before {words}")
    elif turn.ending is Ending.ENDED:
        lines.append("(ends)")
    elif turn.ending is Ending.AWAY:
        lines.append("(in a call that cannot be steered)")
    elif action.startswith("waiting: "):
        waits = {SLEEP: "(sleeps)", AFTER_THE_TEST: "(the test has returned)"}
        lines.append(waits.get(action.removeprefix("waiting: "), "(waits)"))
    if turn is run.turns[-1] and run.failure is not None:
        error = run.failure.error
        lines.append(
            f"!! {type(error).__name__}" if isinstance(error, Stuck) else f"!! raises {type(error).__name__}"
        )
    return lines


def _columns(names: list[str], cells: list[tuple[int, list[str]]]) -> str:
    threads = sorted({thread for thread, _ in cells})
    widest = min(_WIDEST, max(_NARROWEST, _WIDTH // len(threads)))
    widths = {thread: min(widest, len(names[thread])) for thread in threads}
    for thread, lines in cells:
        widths[thread] = min(widest, max([widths[thread], *map(len, lines)]))
    rows = [
        {thread: names[thread][:widest] for thread in threads},
        {thread: "-" * widths[thread] for thread in threads},
    ]
    # Only one thread runs at a time, so a line that is too long for its column can run on into the next.
    rows += [
        {thread: line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."}
        for thread, lines in cells
        for line in lines
    ]
    return "\n".join(
        "   ".join(row.get(thread, "").ljust(widths[thread]) for thread in threads).rstrip() for row in rows
    )


def _needs(run: Run, shared: Container[Place]) -> list[str]:
    """Which switches CPython would not make while it has the GIL."""
    notes: dict[str, None] = {}
    for turn in run.turns:
        if turn.ending is not Ending.SWITCHED or not turn.places:
            continue
        *earlier, last = turn.places
        if last.action == HALF_DONE:
            notes[
                "NumPy lets other threads run during a write to a large array, and on any array without the GIL."
            ] = None
        elif last.kind not in (Kind.PRIMITIVE, Kind.LOOP) and getattr(sys, "_is_gil_enabled", lambda: True)():
            unbroken = itertools.takewhile(lambda place: place.kind not in _CALLS, reversed(earlier))
            if any(place in shared and place.kind is Kind.NAME for place in unbroken):
                notes[
                    f"The switch at {where(last.file, last.line)} needs a free-threaded Python, or operands whose "
                    "operators release the GIL: no call lies between the two accesses."
                ] = None
    return ["", *notes] if notes else []


def divergence(schedule: Schedule, strategy: Replay, run: Run) -> str:
    """Empty if the run made every switch of the schedule."""
    for number, switch in enumerate(schedule.switches, 1):
        refused = switch in strategy.refused
        if not refused and switch[:3] not in strategy.unused:
            continue
        name, other = (
            run.names[thread] if thread < len(run.names) else f"thread number {thread}, which never started,"
            for thread in (switch.thread, switch.to)
        )
        places = [
            place for turn in run.turns if turn.thread == switch.thread for place in turn.places if place.line
        ]
        known = next((place for place in places if place.key == switch.place), None)
        spot = where(known.file, known.line) if known else f"what was line {switch.line}"
        moment = f"at {spot} (visit {switch.visit})" if switch.line else "outside watched code"
        seen = f" It was last at {where(places[-1].file, places[-1].line)}." if places else ""
        outcome = f"{other} could not run then." if refused else f"it did not get there.{seen}"
        return (
            f"The replay diverged at switch {number} of {len(schedule.switches)}: {name} was to give way {moment}, "
            f"but {outcome} The code has changed, or it depends on more than its schedule: on state from an "
            "earlier test, the order of a set, or what is not steered."
        )
    return ""
