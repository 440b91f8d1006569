"""Short contests under jitter. They are short because a later call would cover up a lost wake-up."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from .. import Trial, check, expect, expect_equal
from ._maps import Entry, WordMap, expect_at_most, expect_entries, numbered, results

# The calls to make at once, and what judges their results.
Contest: TypeAlias = tuple[Sequence[Callable[[], Any]], Callable[[list[Any]], None]]

_LANES = 6  # contests run side by side, since they spend their time in pauses


def jittered_rounds(trial: Trial, quick: int) -> Iterator[int]:
    """Sets of three rounds, with pauses now rare and now frequent, to suit long implementations and short ones."""
    for number in trial.rounds(quick, 40 * quick, seconds=quick / 10):
        for offset, chance in enumerate((0.3, 0.08, 0.5)):
            with trial.jitter(chance):
                yield 3 * number + offset


def _race(trial: Trial, contest: Callable[[], Contest], expected: str, rounds: int = 4) -> None:
    for _ in jittered_rounds(trial, rounds):
        lanes = [contest() for _ in range(_LANES)]
        values = iter(trial.together([call for calls, _ in lanes for call in calls], expected))
        for calls, judge in lanes:
            judge([next(values) for _ in calls])


def _succeeds(call: Callable[..., object], *args: object) -> bool:
    with contextlib.suppress(Exception):
        call(*args)
        return True
    return False


@check("staging.racing-get-meets-put", "safety")
def racing_get_meets_put(trial: Trial) -> None:
    """A get that starts to wait just as a put arrives is still woken."""

    def contest() -> Contest:
        staging = WordMap(trial, capacity=2)
        calls: list[Callable[[], Any]] = [staging.get, partial(staging.put, 1, "v1")]
        return calls, lambda values: expect_equal(values[0], (1, "v1"), "the get's result")

    _race(trial, contest, "a get and a put that start together on an empty map both to return", rounds=8)


@check("staging.racing-put-meets-get", "safety")
def racing_put_meets_get(trial: Trial) -> None:
    """A put that starts to wait just as a get makes room is still woken."""

    def contest() -> Contest:
        staging = WordMap(trial, capacity=1)
        staging.put(1, "v1")

        def judge(values: list[Any]) -> None:
            expect_equal(values[1], (1, "v1"), "the get's result")
            staging.expect_drained_as(numbered([2]), "after the put and the get")

        return [partial(staging.put, 2, "v2"), staging.get], judge

    _race(trial, contest, "a put and a get that start together on a full map both to return", rounds=8)


@check("staging.racing-calls-share-nothing", "safety")
def racing_calls_share_nothing(trial: Trial) -> None:
    """Puts and gets that run at once neither lose, double nor mix entries, and leave the size right."""

    def contest() -> Contest:
        staging = WordMap(trial, components=2, capacity=8)
        entries = [(key, f"a{key} b{key}") for key in range(4)]
        staging.put(*entries[0])

        def judge(values: list[Any]) -> None:
            staging.expect_sizes(1, when="after four puts and three gets")
            expect_entries([*values[:3], staging.get()], entries, "the entries taken")

        return [staging.get] * 3 + [partial(staging.put, *entry) for entry in entries[1:]], judge

    _race(trial, contest, "three gets and three puts to return, with one entry held and room for all")


@check("staging.racing-puts-respect-bounds", "safety")
def racing_puts_respect_bounds(trial: Trial) -> None:
    """Of several puts that race for the last room in a map, only as many enter as fit."""
    bounds = [{"capacity": 2}, *([{"memory_limit": 5}] if trial.claims("memory_limit") else [])]
    entries = numbered(range(5))

    def put_with_the_others(staging: WordMap, entry: Entry, start: threading.Barrier) -> None:
        start.wait()
        staging.put(*entry)

    for number in jittered_rounds(trial, 4):
        bound = bounds[number % len(bounds)]
        lanes, start = [], threading.Barrier(4 * _LANES)
        for _ in range(_LANES):
            staging = WordMap(trial, 1, **bound)
            staging.put(*entries[0])
            puts = [trial.start(f"put{one}", put_with_the_others, staging, one, start) for one in entries[1:]]
            lanes.append((staging, puts))
        for staging, puts in lanes:
            expect_at_most(1, puts, f"a map with {bound} has room for one more entry")
            with trial.expecting("five gets to return, with one entry held and four puts under way"):
                expect_entries(staging.take(5), entries, "the entries taken")
            results(puts, "every entry was taken")


@check("staging.racing-duplicates-admit-one", "behaviour", needs=["keyed"])
def racing_duplicates_admit_one(trial: Trial) -> None:
    """Of several puts of one key that run at once, one succeeds and its entry is the one kept."""

    def contest() -> Contest:
        staging, rivals = WordMap(trial), ["a", "b", "c"]

        def judge(values: list[Any]) -> None:
            won = [(1, words) for words, succeeded in zip(rivals, values, strict=True) if succeeded]
            expect(len(won) == 1, "one of three puts of key 1 to succeed", f"{len(won)} did")
            staging.expect_drained_as(won, "after the three puts")

        return [partial(_succeeds, staging.put, 1, words) for words in rivals], judge

    _race(trial, contest, "three puts of one key to return or raise", rounds=1)


@check("staging.racing-close-loses-nothing", "safety", needs=["close"])
def racing_close_loses_nothing(trial: Trial) -> None:
    """When a close races with puts and gets, all of them end, and exactly the puts that returned arrive."""

    def contest() -> Contest:
        staging, entries, taken = WordMap(trial, capacity=2), numbered([1, 2, 3]), []

        def drain() -> None:
            while _succeeds(lambda: taken.append(staging.get())):
                pass

        def close_and_drain() -> None:
            staging.raw.close()
            drain()

        def judge(values: list[Any]) -> None:
            stored = [entry for entry, succeeded in zip(entries, values, strict=False) if succeeded]
            expect_entries(taken, stored, "what gets took until they raised, given the puts that returned")

        puts = [partial(_succeeds, staging.put, *entry) for entry in entries]
        return [*puts, close_and_drain, *[drain] * int(trial.rng.integers(2))], judge

    _race(trial, contest, "puts, gets and a close that start together all to end")
