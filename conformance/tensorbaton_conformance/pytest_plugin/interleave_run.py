"""Runs a test under the scheduler, and turns what was found into pytest's outcome."""

import bdb
import hashlib
import shlex
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest

from ..histories.classes import NotLinearizable
from ..scheduling import Result, Schedule, Session, explore, replay
from ..scheduling.explain import count
from .interleave_state import EXPLANATION, SUMMARY
from .private import Repeater

_ENDS_THE_TEST = (
    pytest.skip.Exception,
    pytest.xfail.Exception,
    pytest.exit.Exception,
    bdb.BdbQuit,
    NotLinearizable,
)


@dataclass(frozen=True)
class _Options:
    """The marker's arguments."""

    schedules: int | None = None
    watch: Iterable[str] = ()
    early_timeouts: bool = False


def options_of(item: pytest.Item) -> _Options:
    marker = item.get_closest_marker("interleave")
    try:
        options = _Options(*marker.args, **marker.kwargs) if marker else _Options()
    except TypeError:
        pytest.fail("interleave takes schedules, watch and early_timeouts", pytrace=False)
    if options.schedules is not None and (type(options.schedules) is not int or options.schedules < 1):
        pytest.fail(f"interleave: schedules must be a count from 1, not {options.schedules!r}", pytrace=False)
    names = [options.watch] if isinstance(options.watch, str) else options.watch or ()
    schedules = item.config.getoption("tb_schedules") or options.schedules
    return _Options(schedules, [getattr(name, "__name__", name) for name in names], options.early_timeouts)


def session_for(item: pytest.Item, **more: Any) -> Session:
    options, module = options_of(item), getattr(item, "module", None)
    try:
        return Session(
            options.watch,
            always_watch=[module.__name__] if module else [],
            early_timeouts=options.early_timeouts,
            roots=[item.session],
            escapes=_escapes,
            **more,
        )
    except ValueError as error:
        pytest.fail(f"interleave: {error}", pytrace=False)


def _escapes(error: BaseException) -> bool:
    modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
    return isinstance(error, _ENDS_THE_TEST) or "pytest_timeout" in modules


def schedule_to_replay(config: pytest.Config) -> Schedule | None:
    token = config.getoption("tb_replay")
    return Schedule.from_token(token) if token else None


def take_over(item: pytest.Item) -> None:
    """Put off the item's fixtures until its call, which then runs every schedule."""
    item.stash[SUMMARY], item.stash[EXPLANATION] = [], ""
    schedule = schedule_to_replay(item.config)
    if item.config.getoption("setuponly"):
        return
    if schedule is not None and getattr(item, "originalname", "") == "test_check" and schedule.case:
        return  # a conformance check has a search of its own
    if schedule is not None and schedule.case:
        vars(item)["runtest"] = partial(_run_for_linearizable, item, item.runtest)
        return
    if reason := _why_not(item):
        if item.get_closest_marker("interleave") or schedule is not None:
            pytest.fail(f"interleave: {reason}", pytrace=False)
        item.stash[SUMMARY].append((0, f"not interleaved, since {reason}"))
        return
    attributes = vars(item)

    def search() -> None:
        __tracebackhide__ = True
        del attributes["setup"], attributes["runtest"]
        _search(item, schedule)

    attributes.update(setup=lambda: None, runtest=search)
    getattr(item, "instance", None)  # unittest's teardown needs it made, should the call never come


def _run_for_linearizable(item: pytest.Item, runtest: Callable[[], None]) -> None:
    __tracebackhide__ = True
    del vars(item)["runtest"]
    runtest()
    if not item.stash[SUMMARY]:
        pytest.fail(
            "--tb-replay: the token is for a call of linearizable that this test does not make", pytrace=False
        )


def _why_not(item: pytest.Item) -> str:
    if not isinstance(item, pytest.Function):
        return "it is no test function"
    if item.get_closest_marker("ranks"):
        return "it runs on ranks"
    return "it measures real time" if "benchmark" in item.fixturenames else ""


def _search(item: pytest.Item, schedule: Schedule | None) -> None:
    __tracebackhide__ = True
    repeater, memory = Repeater(item), Memory(item)
    with session_for(item, teardown=repeater.tear_down) as session:
        if schedule is not None:
            result = replay(session, repeater.run, schedule)
        else:
            seed = item.config.getoption("tb_seed")
            result = explore(session, repeater.run, options_of(item).schedules, seed, memory.recall())
    if result.unrepeatable and not item.get_closest_marker("interleave"):
        reason = "it passes once, but cannot be run twice"
        item.stash[SUMMARY].append((0, f"not interleaved, since {reason}"))
        pytest.skip(reason)
    if item.stash[SUMMARY] and result.witness is None and not result.overlapped:
        return  # its threads were those of `linearizable`, which has spoken for itself
    conclude(item, result, result.witness.schedule if result.witness else None, memory)


class Memory:
    """The schedule that failed last, in pytest's cache."""

    def __init__(self, item: pytest.Item, call: int = 0) -> None:
        self._cache = getattr(item.config, "cache", None)
        self._key = (
            "tensorbaton/schedules/" + hashlib.sha256(f"{item.nodeid} {call}".encode()).hexdigest()[:24]
        )

    def recall(self) -> Schedule | None:
        try:
            return Schedule.from_token(str(self._cache and self._cache.get(self._key, "")))
        except ValueError:
            return None

    def keep(self, schedule: Schedule | None) -> None:
        if self._cache is not None and (schedule is not None or self.recall() is not None):
            self._cache.set(self._key, schedule.token if schedule else "")


def conclude(item: pytest.Item, result: Result, schedule: Schedule | None, memory: Memory) -> None:
    __tracebackhide__ = True
    replayed = bool(item.config.getoption("tb_replay"))
    item.stash.setdefault(SUMMARY, []).append((result.schedules, "; ".join(_remarks(result, replayed))))
    if not replayed:
        memory.keep(None if result.unrepeatable else schedule)
    if result.witness is None or result.witness.failure is None or schedule is None:
        if result.diverged:
            pytest.fail(result.diverged, pytrace=False)
        return
    witness, failure = result.witness, result.witness.failure
    if len(witness.names) > 1 or result.remarks or schedule.conditions.seed:
        which = "The replay" if replayed else f"Schedule {result.schedules}"
        switches = count(witness.preemptions, "forced switch")
        heading = f"{which} failed in {witness.names[failure.thread]}, with {switches}."
        outside = (
            f"Not steered, so a replay may differ: {', '.join(result.outside)}." if result.outside else ""
        )
        parts = [heading, result.explanation, *result.remarks, result.diverged, outside]
        item.stash[EXPLANATION] = "\n\n".join([*filter(None, parts), f"Replay: {_command(item, schedule)}"])
    raise failure.error.with_traceback(failure.traceback)


def _remarks(result: Result, replayed: bool) -> list[str]:
    remarks = []
    if result.witness is None:
        if replayed and not result.diverged:
            remarks.append("the schedule was followed, and did not fail")
        elif not result.overlapped:
            remarks.append("no two threads ever overlapped, so no race was looked for")
        if result.long:
            remarks.append(f"a long test, so only {result.schedules} schedules (--tb-schedules sets a count)")
    if result.outside:
        remarks.append(f"not steered: {', '.join(result.outside)}")
    return remarks


def _command(item: pytest.Item, schedule: Schedule) -> str:
    config = item.config
    path = (
        item.path.relative_to(config.invocation_params.dir)
        if item.path.is_relative_to(config.invocation_params.dir)
        else item.path
    )
    words = ["pytest", f"{path}::{item.nodeid.partition('::')[2]}"]
    if file := config.getoption("inifilename"):
        words += ["-c", str(file)]
    given = [str(word) for word in config.invocation_params.args]
    words += [
        f"-p{plugin}" for plugin in config.option.plugins if plugin in given and not plugin.startswith("no:")
    ]
    return shlex.join([*words, f"--tb-replay={schedule.token}"])
