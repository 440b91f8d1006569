"""Entries that arrive and leave in parts."""

import itertools

import numpy as np

from .. import Trial, check, expect_equal
from ._maps import WordMap, expect_at_most, expect_entries, if_claimed, new_map, results


@check("staging.parts-join", "safety", needs=["partial"], basic=True)
def parts_join(trial: Trial) -> None:
    """Parts join the entry of their own key, in their own places, and it is withheld until it is complete."""
    staging = WordMap(trial, components=3)
    staging.put(1, "c1", [2])
    get = staging.park_get()
    staging.put(2, "a2 b2", [0, 1])
    staging.put(1, "a1", [0])
    get.expect_waiting("get() to go on waiting while both entries lack a part")
    staging.expect_sizes(0, 2, when="with two entries begun")
    staging.put(1, "b1", [1])
    expect_equal(results([get], "key 1 is complete"), [(1, "a1 b1 c1")], "the result of get()")
    staging.put(2, "c2", [2])
    staging.expect_sizes(1, 0, when="after the last part of key 2")
    staging.expect_get((2, "a2 b2 c2"))


@check("staging.indices-in-any-order", "behaviour", needs=["partial"])
def indices_in_any_order(trial: Trial) -> None:
    """Values are matched to indices in the order given, going in and coming out."""
    staging = WordMap(trial, components=3)
    staging.put(1, "c a", [2, 0])
    staging.put(1, "b", [1])
    staging.expect_get((1, "b c a"), indices=[1, 2, 0])
    staging.put(2, "c a b", [2, 0, 1])
    if trial.claims("keyed"):
        expect_equal(staging.peek(2, [2, 1]), "c b", "the result of peek(2, [2, 1])")
    staging.expect_get((2, "c a"), indices=[2, 0])
    staging.expect_get((2, "b"), indices=[1])


@check("staging.first-call-may-be-partial", "safety", needs=["keyed", "partial"])
def first_call_may_be_partial(trial: Trial) -> None:
    """A map works the same when the first call on it is a get of some components."""
    staging = WordMap(trial, components=3)
    gets = [staging.park_get(1, [0]), staging.park_get(1, [2])]
    staging.expect_room(1, "a b c", since="the map is empty")
    expect_equal(results(gets, "key 1 was put"), [(1, "a"), (1, "c")], "what the gets returned")
    staging.expect_get((1, "b"), key=1, indices=[1])


@check("staging.failed-get-takes-nothing", "safety", needs=["keyed", "partial"])
def failed_get_takes_nothing(trial: Trial) -> None:
    """A get that asks for a component already taken does not destroy the others."""
    staging = WordMap(trial, components=3, capacity=1)
    staging.put(1, "a b c")
    staging.get(1, [1])
    get = staging.start_get(1, [0, 1, 2])
    if not get.wait("a get of a component already taken to end"):
        expect_equal([word for word in get.value[1].split() if word in "abc"], ["a", "c"], "what was left")
    else:
        staging.expect_get((1, "a c"), key=1, indices=[0, 2])
    staging.expect_sizes(0, 0, when="after every component was taken")
    staging.expect_room(2, "d e f", since="the only entry has left")


@check("staging.failed-put-stores-nothing", "safety", needs=["keyed", "partial"])
def failed_put_stores_nothing(trial: Trial) -> None:
    """A put with a component that is already there neither replaces it nor, if it raises, stores the rest."""
    staging = WordMap(trial, components=3)
    staging.put(1, "b c", [1, 2])
    clash = staging.start_put(1, "A B", [0, 1])
    if clash.settle() and not clash.error:  # it may be kept as the start of a second entry
        expect_equal(staging.size() + staging.incomplete_size(), 2, "entries after a clashing put returned")
        return
    staging.expect_room(1, "a", [0], since="a put of components 0 and 1 that clashed has stored neither")
    staging.expect_get((1, "a b c"), key=1)


@check("staging.clashes-raise", "behaviour", needs=["keyed", "partial"])
def clashes_raise(trial: Trial) -> None:
    """Putting a component that is there, or asking for one already taken, raises ValueError at once."""
    staging = WordMap(trial, components=2)
    staging.put(1, "a", [0])
    staging.expect_refusal("put", 1, "A", [0], kind=ValueError)
    staging.expect_refusal("put", 1, "A B", kind=ValueError)
    staging.put(1, "b", [1])
    staging.expect_refusal("put", 1, "B", [1], kind=ValueError)
    staging.expect_get((1, "a"), key=1, indices=[0])
    staging.expect_refusal("get", 1, [0], kind=ValueError)
    staging.expect_refusal("peek", 1, [0], kind=ValueError)
    staging.expect_sizes(1, 0, when="after the refused calls")


@check("staging.bad-indices-harm-nothing", "safety", needs=["partial"])
def bad_indices_harm_nothing(trial: Trial) -> None:
    """A keyless get of a component that is gone, or that no entry has, is survived and loses nothing."""
    staging = WordMap(trial, components=2, **if_claimed(trial, ordered=True))
    staging.put(1, "a b")
    staging.expect_refusal("get", None, [0, 2])
    staging.expect_get((1, "a"), indices=[0])
    again = staging.start_get(None, [0])
    again.settle()
    staging.expect_get((1, "b"), indices=[1])
    staging.put(2, "c d")
    if again.wait("a keyless get of component 0 to end once an entry has that component"):
        staging.expect_get((2, "c d"))
    else:
        expect_equal(again.value, (2, "c"), "the result of a second keyless get of component 0")


@check("staging.completing-put-waits-for-capacity", "behaviour", needs=["capacity", "keyed", "partial"])
def completing_put_waits_for_capacity(trial: Trial) -> None:
    """Incomplete entries take no capacity, and the put that would complete one waits for it."""
    staging = WordMap(trial, components=2, capacity=1)
    staging.put(1, "a b")
    for key in (2, 3):
        staging.expect_room(key, "c", [0], since="capacity counts only complete entries")
    put = staging.park_put(2, "d", [1])
    staging.expect_sizes(1, 2, when="while the completing put waits")
    taken = staging.get(1)
    results([put], "a get made room")
    expect_entries([taken, staging.get(2)], [(1, "a b"), (2, "c d")], "the entries taken")


@check("staging.last-part-frees-the-place", "behaviour", needs=["capacity", "keyed", "partial"])
def last_part_frees_the_place(trial: Trial) -> None:
    """An entry takes up capacity until its last component leaves."""
    staging = WordMap(trial, components=2, capacity=1)
    staging.put(1, "a b")
    put = staging.park_put(2, "c d")
    staging.get(1, [1])
    put.expect_waiting("the put to go on waiting while a component of key 1 is left")
    staging.get(1, [0])
    results([put], "the last component of key 1 was taken")
    staging.expect_drained_as([(2, "c d")], "after the waiting put")


@check("staging.empty-components-count", "safety", needs=["keyed", "partial"])
def empty_components_count(trial: Trial) -> None:
    """A component with no elements is put, waited for and taken like any other, be it the first or the last."""
    staging = new_map(trial, ["uint8", "uint8"])
    for key, (full, first_in, first_out) in enumerate(itertools.product((0, 1, None), (0, 1), (0, 1))):
        arrays = [np.ones((3 * (at == full), 2), "uint8") for at in range(2)]
        with trial.expecting(
            f"calls on components of the sizes {[array.size for array in arrays]} to return"
        ):
            for count, at in enumerate((first_in, 1 - first_in)):
                staging.put(key, [arrays[at]], indices=[at])
                expect_equal(staging.size(), count, f"size() after {count + 1} of 2 components were put")
            for count, at in enumerate((first_out, 1 - first_out)):
                expect_equal(staging.get(key, indices=[at]), (key, [arrays[at]]), f"component {at}")
                expect_equal(
                    staging.size(), 1 - count, f"size() after {count + 1} of 2 components were taken"
                )


@check("staging.one-put-serves-gets-of-each-part", "safety", needs=["partial"])
def one_put_serves_gets_of_each_part(trial: Trial) -> None:
    """Gets that wait for different components of one entry all return once it is put, with a key or without."""
    for key in (None, *[1] * trial.claims("keyed")):
        staging = WordMap(trial, components=3)
        staging.put(0, "x y z")  # whether a partial get may come first is for another check
        staging.get()
        gets = [staging.park_get(key, [at]) for at in range(3)]
        staging.put(1, "a b c")
        expect_equal(results(gets, "their entry was put"), [(1, word) for word in "abc"], "what they got")


@check(
    "staging.last-waiting-part-needs-a-place",
    "behaviour",
    needs=["keyed", "partial", "capacity", "memory_limit"],
)
def last_waiting_part_needs_a_place(trial: Trial) -> None:
    """Of parts that wait for memory, the one that turns out to complete the entry also waits for capacity."""
    staging = WordMap(trial, components=2, capacity=1, memory_limit=10)
    staging.put(1, "aaaaaaa bb")
    puts = [staging.park_put(2, word, [at]) for at, word in enumerate(("cc", "dd"))]
    staging.get(1, [0])
    expect_at_most(1, puts, "the rest of entry 1 still takes the map's only place")
    staging.get(1, [1])
    results(puts, "the map has room")
    staging.expect_get((2, "cc dd"), 2)


@check("staging.partial-get-keeps-the-age", "behaviour", needs=["keyed", "partial"])
def partial_get_keeps_the_age(trial: Trial) -> None:
    """What is left of the oldest entry, after a get of some components, is still the oldest."""
    staging = WordMap(trial, components=2)
    staging.fill([(5, "a b"), (3, "c d"), (8, "e f")])
    staging.peek(5)
    staging.get(5, [0])
    staging.expect_get((5, "b"), None, [1])
