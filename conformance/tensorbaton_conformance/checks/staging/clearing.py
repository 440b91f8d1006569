"""Clearing a map, with and without calls waiting on it."""

from .. import Trial, check, expect, expect_equal
from ._maps import WordMap, if_claimed, numbered, results


@check("staging.clear-forgets-everything", "behaviour", needs=["clear"])
def clear_forgets_everything(trial: Trial) -> None:
    """After a clear no entry, part or byte is left, and the same keys can be put again."""
    staging = WordMap(trial, components=2, capacity=2, **if_claimed(trial, ordered=True))
    staging.fill([(1, "a b"), (2, "c d")])
    if trial.claims("partial"):
        staging.put(3, "e", [0])
    staging.clear()
    staging.expect_sizes(0, 0 if trial.claims("partial") else None, when="after clear()")
    entries = [(2, "f g"), (3, "h i")]
    for entry in entries:
        staging.expect_room(*entry, since="clear() freed every place")
    staging.expect_drained_as(entries, "after clear() and two puts")
    if trial.claims("memory_limit"):
        staging = WordMap(trial, memory_limit=10)
        staging.put(1, "a" * 7)
        staging.clear()
        staging.expect_all_memory_free(10, "after clear()")
    if all(map(trial.claims, ("memory_limit", "partial", "keyed"))):
        staging = WordMap(trial, components=2, memory_limit=10)
        staging.put(1, "aaaa bb")
        staging.put(2, "ccc", [1])
        staging.get(1, [0])
        staging.clear()
        staging.expect_all_memory_free(10, "after clear() of entries that were put or taken in part")


@check("staging.waiters-survive-clear", "safety", needs=["capacity", "clear"])
def waiters_survive_clear(trial: Trial) -> None:
    """A clear lets waiting puts in, and waiting gets go on waiting until a later put."""
    staging = WordMap(trial, capacity=2)
    get = staging.park_get()
    staging.clear()
    get.expect_waiting("the get to go on waiting after clear()")
    staging.put(0, "v0")
    expect_equal(results([get], "a put followed the clear"), numbered([0]), "the get's result")
    staging.fill(numbered([1, 2]))
    puts = [staging.start_put(*entry) for entry in numbered([3, 4])]
    for put in puts:
        put.expect_waiting(f"{put.name} to wait on a full map")
    staging.clear()
    results(puts, "clear() made room for both")
    staging.expect_drained_as(numbered([3, 4]), "after clear() let two puts in")


@check("staging.waiting-part-survives-clear", "safety", needs=["clear", "partial", "memory_limit"])
def waiting_part_survives_clear(trial: Trial) -> None:
    """A part that waits for memory while its entry is cleared away starts a new entry."""
    staging = WordMap(trial, components=2, memory_limit=10)
    staging.put(1, "aaaa", [0])
    staging.put(2, "bbbb", [0])
    put = staging.park_put(1, "cccc", [1])
    with trial.expecting("clear() to return, and the waiting put to resume on the empty map"):
        staging.clear()
        put.result("the waiting put to resume on the empty map")
    sizes = staging.size(), staging.incomplete_size()
    expect(sizes == (0, 1), "one incomplete entry, holding the part that waited", f"sizes of {sizes}")
    staging.put(1, "d", [0])
    staging.expect_drained_as([(1, "d cccc")], "after key 1 was completed anew")
