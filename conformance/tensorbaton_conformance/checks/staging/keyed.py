"""Gets and peeks by key, and ordered maps."""

from functools import partial

import numpy as np

from .. import Trial, check, expect_equal
from ._maps import WordMap, expect_at_most, expect_entries, new_map, numbered, park_all, results


@check("staging.get-by-key", "safety", needs=["keyed"], basic=True)
def get_by_key(trial: Trial) -> None:
    """A get with a key takes that entry and no other, also when the key is 0."""
    staging, entries = WordMap(trial), numbered([4, -1, 0, 2**40, 3, 8])
    staging.fill(entries)
    for entry in entries[2:4] + entries[:1]:
        staging.expect_get(entry, key=entry[0])
    staging.expect_drained_as([entries[1], *entries[4:]], "after three gets by key")


@check("staging.keyed-get-waits-for-its-key", "safety", needs=["keyed"])
def keyed_get_waits_for_its_key(trial: Trial) -> None:
    """A get waits for its own key, and is released by that key's put whichever gets have waited longer."""
    staging = WordMap(trial)
    gets = {key: staging.park_get(key) for key in (0, 1, 2)}
    staging.put(9, "other")
    expect_at_most(0, list(gets.values()), "only key 9 was put")
    for key, words in numbered([2, 0, 1]):
        staging.put(key, words)
        seen = gets[key].result(f"get({key}) to return after the put of its key")
        expect_equal(seen, (key, words), f"the result of get({key})")
    staging.expect_drained_as([(9, "other")], "after the three gets")


@check("staging.entry-goes-to-one-get", "safety", needs=["keyed"])
def entry_goes_to_one_get(trial: Trial) -> None:
    """Of two gets that wait for one key, each put of that key releases one."""
    staging = WordMap(trial)
    gets = [staging.park_get(1), staging.park_get(1)]
    staging.put(1, "first")
    expect_at_most(1, gets, "key 1 was put once")
    trial.until(lambda: any(get.finished for get in gets), "one of two gets of key 1 to return after its put")
    staging.put(1, "second")
    expect_entries(results(gets, "key 1 was put twice"), [(1, "first"), (1, "second")], "what they returned")


@check("staging.every-kind-of-reader-wakes", "safety", needs=["keyed"])
def every_kind_of_reader_wakes(trial: Trial) -> None:
    """A put releases every peek of its key, and a keyless get that waits behind gets of other keys."""
    staging = WordMap(trial)
    peeks = park_all([partial(trial.start, "peek(1)", staging.peek, 1)] * 2, "key 1 is not there")
    staging.put(1, "v1")
    expect_equal(results(peeks, "key 1 was put"), ["v1", "v1"], "what the peeks returned")
    staging.expect_get((1, "v1"), key=1)
    keyed, keyless = staging.park_get(7), staging.park_get()
    for get, entry in zip((keyless, keyed), numbered([2, 7]), strict=True):
        staging.put(*entry)
        expect_equal(results([get], f"key {entry[0]} was put"), [entry], f"the result of {get.name}")


@check("staging.keyed-get-makes-room", "safety", needs=["capacity", "keyed"])
def keyed_get_makes_room(trial: Trial) -> None:
    """A get by key frees a place for a waiting put, and a peek does not."""
    staging = WordMap(trial, capacity=2)
    staging.fill(numbered([1, 2]))
    other, put = staging.park_get(7), staging.park_put(3, "v3")
    staging.peek(2)
    put.expect_waiting("the put to go on waiting after a peek")
    staging.expect_get((2, "v2"), key=2)
    results([put], "get(2) made room")
    staging.expect_drained_as(numbered([1, 3]), "after the waiting put")
    staging.put(7, "v7")
    expect_equal(results([other], "key 7 was put"), numbered([7]), "the result of get(7)")


@check("staging.peek-changes-nothing", "safety", needs=["keyed"])
def peek_changes_nothing(trial: Trial) -> None:
    """Neither a peek nor writing to what it returns changes the entry."""
    staging = new_map(trial, ["int64", "int64"])
    staging.put(1, [np.arange(16), np.arange(3)])
    for _ in range(2):
        peeked = staging.peek(1)
        expect_equal(peeked, [np.arange(16), np.arange(3)], "the result of peek(1)")
        for array in map(np.asarray, peeked):
            if array.flags.writeable:
                array[...] = -1
        if isinstance(peeked, list):
            peeked.clear()
        expect_equal(staging.size(), 1, "size() after a peek")
    expect_equal(staging.get(1), (1, [np.arange(16), np.arange(3)]), "the entry after peeks were overwritten")


@check("staging.duplicate-put-raises", "behaviour", needs=["keyed"])
def duplicate_put_raises(trial: Trial) -> None:
    """A put of a key that is already there raises ValueError and changes nothing."""
    staging = WordMap(trial)
    staging.put(1, "first")
    staging.expect_refusal("put", 1, "second", kind=ValueError)
    staging.expect_drained_as([(1, "first")], "after the refused put")


@check("staging.waiting-duplicates-lose-nothing", "safety", needs=["capacity", "keyed"])
def waiting_duplicates_lose_nothing(trial: Trial) -> None:
    """If two puts of one key both wait for room, each that returns has stored its entry."""
    for _ in trial.rounds(3, 50):
        staging = WordMap(trial, capacity=2)
        staging.fill(numbered([1, 2]))
        puts = {words: staging.start_put(7, words) for words in ("left", "right")}
        for put in puts.values():
            put.settle()
        staging.get(1)
        staging.get(2)
        for put in puts.values():
            put.settle()
        with trial.expecting("one of two puts of key 7 to enter once there is room"):
            taken = [staging.get(7)]
        stored = [(7, words) for words, put in puts.items() if not put.wait(f"{put.name} to end")]
        staging.expect_sizes(len(stored) - 1, when=f"after {len(stored)} puts of key 7 returned, and one get")
        expect_entries(taken + staging.take(len(stored) - 1), stored, "the entries taken")


@check("staging.smallest-key-first", "behaviour", needs=["ordered"])
def smallest_key_first(trial: Trial) -> None:
    """A keyless get on an ordered map takes the smallest key present, as a signed number."""
    staging, held = WordMap(trial, ordered=True), set[int]()
    for batch in ([10, 9, 100, -1, 2**63 - 1, 0], [-(2**63), 50, -20], [-1, 11, 2]):
        staging.fill(numbered(batch))
        held.update(batch)
        if trial.claims("keyed"):
            held.remove(staging.get(batch[1])[0])
        for entry in numbered(sorted(held)[:2]):
            staging.expect_get(entry)
            held.remove(entry[0])
    expect_equal(staging.take(len(held)), numbered(sorted(held)), "the rest, in the order taken")
