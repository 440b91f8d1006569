"""Pairs of calls, with one made at each line of the other: windows too narrow for random pauses."""

from functools import partial

from .. import Trial, check, expect
from .._overtaking import Scene, overtake, overtake_each_other
from ._maps import Entry, WordMap, expect_entries, if_claimed, numbered


@check("staging.overtaken-calls", "safety")
def overtaken_calls(trial: Trial) -> None:
    """At whichever line of a put or get another comes, both return and each entry comes out once."""

    def scene(capacity: int, held: int, first: str, second: str) -> Scene:
        staging, entries = WordMap(trial, capacity=capacity), numbered(range(held))
        staging.fill(entries)

        def call(name: str, key: int) -> Entry | None:
            if name == "get":
                return staging.get()
            entries.append((key, f"v{key}"))
            staging.put(key, f"v{key}")
            return None

        def judge(*values: Entry | None) -> None:
            taken = [value for value in values if value]
            staging.expect_sizes(left := len(entries) - len(taken), when=f"after a {first} and a {second}")
            expect_entries(taken + staging.take(left), entries, f"the entries of a {first} and a {second}")

        return Scene(partial(call, first, 7), partial(call, second, 8), judge)

    for held in (0, 1):
        overtake_each_other(trial, partial(scene, 1, held, "put", "get"), "a put and a get both to return")
    overtake(trial, partial(scene, 2, 0, "put", "put"), "two puts to return at capacity 2")
    overtake(trial, partial(scene, 2, 2, "get", "get"), "two gets to return, with two entries held")


@check("staging.overtaken-by-clear", "safety", needs=["clear"])
def overtaken_by_clear(trial: Trial) -> None:
    """A put that races with a clear is kept whole or cleared whole, and no room stays taken."""

    def scene() -> Scene:
        staging = WordMap(trial, capacity=2, **if_claimed(trial, memory_limit=4))
        staging.put(1, "v1")

        def judge(*_: object) -> None:
            expect((size := staging.size()) in (0, 1), "a size of 0 or 1 after a put and a clear", str(size))
            expect_entries(staging.take(size), numbered([2] * size), "what outlasted the clear")
            for entry in numbered([1, 2]):
                staging.expect_room(*entry, since="a put and a clear that raced must leave no room taken")

        return Scene(partial(staging.put, 2, "v2"), staging.clear, judge)

    overtake_each_other(trial, scene, "a put and a clear both to return")
