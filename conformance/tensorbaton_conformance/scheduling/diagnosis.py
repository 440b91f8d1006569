"""Failures, and for one that is stuck, who holds and who waits for what."""

import linecache
import os
import sys
import traceback
from types import FrameType, TracebackType
from typing import TypeAlias

from .outside import PATIENCE, Outside
from .places import Place
from .runs import Deadlock, Failure, Livelock, Stuck
from .threads import Managed
from .tracing import frames_from
from .watching import TOOLS, Watched, package_of

# By the lock's id: the lock, who took it and where.
Holders: TypeAlias = dict[int, tuple[object, Managed, Place]]
AFTER_THE_TEST = "the threads that the test left running"
OTHERS = "the other threads"


def where(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"


def failure_from(error: BaseException, thread: int) -> Failure:
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return Failure(error, thread, error.__traceback__, (type(error), *lines[-1:]))


def stuck(
    kind: type[Stuck], threads: list[Managed], holders: Holders, watched: Watched, outside: Outside
) -> Failure:
    if kind is Deadlock:
        lines = ["no thread can go on"]
    elif kind is Livelock:
        lines = ["threads keep running, but nothing advances"]
    else:
        lines = [
            f"nothing happened for {PATIENCE:.0f} s. This may or may not be a deadlock, since the test "
            f"depends on {', '.join(outside.names)}"
        ]
    frames = sys._current_frames()
    stacks = {thread: list(frames_from(frames.get(thread.ident))) for thread in threads}
    for thread, stack in stacks.items():
        depth = next((depth for depth, frame in enumerate(stack) if watched.covers(frame)), None)
        lines.append(f"{thread.name} {_state(thread, stack[:depth], holders, threads)}")
        if depth is not None and not (thread.wait and thread.wait.action in (AFTER_THE_TEST, OTHERS)):
            lines.append(f"    at {_line(stack[depth].f_code.co_filename, stack[depth].f_lineno)}")
        for _, holder, place in holders.values():
            if holder is thread and place.line:
                lines.append(f"    holds the lock taken at {_line(place.file, place.line)}")
    shown = max(threads, key=lambda thread: _interest(thread, stacks[thread], holders, watched))
    return Failure(kind("\n".join(lines)), shown.number, _traceback(stacks[shown], watched), kind.__name__)


def _line(file: str, line: int) -> str:
    return f"{where(file, line)}: {linecache.getline(file, line).strip()}"


def _state(thread: Managed, library: list[FrameType], holders: Holders, threads: list[Managed]) -> str:
    wait = thread.wait
    if wait is None:
        return "is in a call that cannot be steered" if thread.away else "keeps running"
    if isinstance(wait.target, Managed):
        return f"waits for {wait.target.name} to end"
    if held := holders.get(id(wait.target)):
        _, holder, place = held
        taken = f", taken at {where(place.file, place.line)}" if place.line else ""
        if holder is thread:
            return f"waits for a lock that it holds itself{taken}"
        return f"waits for a lock that {holder.name} {'holds' if holder in threads else 'held when it ended'}{taken}"
    calls = [frame.f_code.co_qualname for frame in library if package_of(frame) not in TOOLS]
    calls = [call for call in calls if not call.startswith("Thread.")]
    if calls and wait.action not in (AFTER_THE_TEST, OTHERS):
        return "is an idle worker of a pool" if calls[-1] == "_worker" else f"waits in {calls[-1]}"
    return f"waits for {wait.action}"


def _interest(
    thread: Managed, stack: list[FrameType], holders: Holders, watched: Watched
) -> tuple[bool, ...]:
    """The debugger opens in the thread that is most likely part of the cause."""
    wait = thread.wait
    joins = wait is not None and (isinstance(wait.target, Managed) or wait.action in (AFTER_THE_TEST, OTHERS))
    return not joins, any(map(watched.covers, stack)), wait is None or id(wait.target) in holders


def _traceback(stack: list[FrameType], watched: Watched) -> TracebackType | None:
    covered = [depth for depth, frame in enumerate(stack) if watched.covers(frame)]
    result = None
    for frame in stack[covered[0] :] if covered else ():
        if package_of(frame) in TOOLS and not watched.covers(frame):
            break
        result = TracebackType(result, frame, frame.f_lasti, frame.f_lineno)
    return result
