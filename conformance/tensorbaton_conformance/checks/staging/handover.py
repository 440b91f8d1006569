"""Hand-over: a waiting put and a waiting get of one key complete as one step."""

import itertools
from functools import partial
from typing import Any

from .. import NotOffered, Trial, check, expect_equal
from ._maps import Entry, WordMap, expect_at_most, expect_entries, numbered, results


def _hand_over_both_ways(staging: WordMap) -> None:
    """The map is full with key 9."""
    get = staging.park_get(1)
    staging.expect_room(1, "v1", since="a get waits for that key, though the map is full")
    expect_equal(results([get], "its put came"), numbered([1]), "the result of get(1)")
    other, put = staging.park_put(3, "v3"), staging.park_put(2, "v2")
    staging.expect_get((2, "v2"), key=2)
    results([put], "a get took its entry")
    other.expect_waiting("the put of another key to go on waiting, since a hand-over frees no room")
    staging.expect_sizes(1, when="after two hand-overs")
    staging.expect_get((9, "v9"), key=9)
    results([other], "a get made room")
    staging.expect_drained_as(numbered([3]), "at the end")


@check("staging.handover-in-either-order", "behaviour", needs=["capacity", "handover"])
def handover_in_either_order(trial: Trial) -> None:
    """On a full map, a put and a get of the same key both complete, whichever waited first."""
    staging = WordMap(trial, capacity=1)
    staging.put(9, "v9")
    _hand_over_both_ways(staging)


@check("staging.handover-passes-the-memory-limit", "behaviour", needs=["handover", "memory_limit"])
def handover_passes_the_memory_limit(trial: Trial) -> None:
    """A hand-over needs no memory, and leaves the count of bytes as it was."""
    staging = WordMap(trial, memory_limit=3)
    staging.put(9, "v9")
    _hand_over_both_ways(staging)
    staging.expect_all_memory_free(3, "after the hand-overs")


@check("staging.handover-serves-one-get", "safety", needs=["capacity", "handover"])
def handover_serves_one_get(trial: Trial) -> None:
    """An entry that is handed over goes to one get, which takes no other, and does not enter the map as well."""
    staging = WordMap(trial, capacity=1)
    staging.put(9, "v9")
    gets = [staging.park_get(1), staging.park_get(1)]
    staging.expect_room(1, "first", since="gets wait for that key")
    expect_at_most(1, gets, "key 1 was put once")
    trial.until(lambda: any(get.finished for get in gets), "one get to return with the entry handed over")
    staging.expect_room(1, "second", since="a get still waits for that key")
    expect_entries(results(gets, "key 1 was put twice"), [(1, "first"), (1, "second")], "what they returned")
    staging.expect_drained_as(numbered([9]), "after the hand-overs")

    # The second put follows at once, so that it can meet a get that was served and has not woken.
    for _ in trial.rounds(10, 200):
        staging = WordMap(trial, capacity=1)
        staging.put(9, "v9")
        get = staging.park_get(1)
        puts = trial.start("two puts of key 1", staging.fill, [(1, "first"), (1, "second")])
        expect_equal(results([get], "key 1 was put"), [(1, "first")], "what the waiting get returned")
        staging.get(9)
        results([puts], "there is room")
        staging.expect_drained_as([(1, "second")], "after the hand-over")


@check("staging.handover-is-for-whole-gets", "behaviour", needs=["capacity", "handover", "keyed", "partial"])
def handover_is_for_whole_gets(trial: Trial) -> None:
    """A peek or a get of some components does not let a put past the bounds."""
    staging = WordMap(trial, components=2, capacity=1)
    staging.put(9, "y z")
    get, peek = staging.park_get(1, [0]), trial.park("peek(1, [1])", staging.peek, 1, [1])
    put = staging.park_put(1, "a b")
    staging.get(9)
    expect_equal(results([put, get, peek], "a get made room"), [None, (1, "a"), "b"], "their results")
    staging.expect_get((1, "b"), key=1, indices=[1])


@check("staging.awaited-put-passes-a-larger-one", "behaviour", needs=["keyed", "memory_limit"])
def awaited_put_passes_a_larger_one(trial: Trial) -> None:
    """A put that fits, and whose key a get or a peek waits for, is not held back for an older put that does not."""
    if not (trial.claims("handover") or trial.claims("no_starvation")):
        raise NotOffered("it claims neither staging.handover nor staging.no_starvation")
    for name, reader_first in itertools.product(("get", "peek"), (True, False)):
        staging = WordMap(trial, memory_limit=10)
        staging.put(1, "a" * 6)
        large = staging.park_put(2, "b" * 8)
        starts = [
            partial(trial.start, f"{name}(3)", getattr(staging, name), 3),
            partial(staging.start_put, 3, "c"),
        ]
        calls = []
        for start in starts if reader_first else reversed(starts):
            calls.append(start())
            calls[-1].settle()
        results(calls, f"key 3 fits, and a {name} waits for it")
        staging.get(1)
        results([large], "there is room")


@check("staging.reading-in-order-never-deadlocks", "behaviour", needs=["handover"])
def reading_in_order_never_deadlocks(trial: Trial) -> None:
    """Producers that each put their own keys in order cannot deadlock a consumer that reads in order."""

    def consume(staging: WordMap) -> list[Entry]:
        return [staging.get(key) for key in range(24)]

    for _ in trial.rounds(4, 200):
        staging, owners = WordMap(trial, capacity=2), trial.rng.integers(4, size=24)
        shares = [numbered(key for key in range(24) if owners[key] == producer) for producer in range(4)]
        calls: list[partial[Any]] = [
            partial(consume, staging),
            *(partial(staging.fill, each) for each in shares),
        ]
        taken, *_ = trial.together(calls, "four producers and a consumer to finish at capacity 2")
        expect_equal(taken, numbered(range(24)), "the entries in the order taken")
