"""The memory limit, and the count of bytes behind it."""

import itertools

import numpy as np

from .. import Trial, check
from ._maps import WordMap, expect_at_most, new_map, results

_LIMIT = 10


@check("staging.every-component-is-charged", "safety", needs=["memory_limit"])
def every_component_is_charged(trial: Trial) -> None:
    """The limit counts the bytes of all of an entry's components, and a get gives them all back."""
    staging = WordMap(trial, components=2, memory_limit=_LIMIT)
    for key, words in enumerate(["aaaaaaa b", "a bbbbbbb", "aaaa bbbb"]):
        staging.expect_room(key, words, since="the map is empty")
        put = staging.start_put(10 + key, "cc d")
        put.expect_waiting(f"a put of 3 letters to wait, with {words!r} holding 8 letters of {_LIMIT}")
        staging.expect_get((key, words))
        results([put], "the map is empty")
        staging.expect_get((10 + key, "cc d"))
    staging.expect_all_memory_free(_LIMIT, "after every entry was taken")


@check("staging.memory-is-counted-in-bytes", "behaviour", needs=["memory_limit"])
def memory_is_counted_in_bytes(trial: Trial) -> None:
    """An array counts as its elements times their size, and an exact fit is admitted."""
    staging = new_map(trial, ["float64"], memory_limit=96 * 1024)
    with trial.expecting("two puts of 48 KiB to return under a limit of 96 KiB"):
        for key in (1, 2):
            staging.put(key, [np.zeros((2048, 3))])
    put = trial.park("a put of 8 bytes more", staging.put, 3, [np.zeros(1)])
    staging.get()
    results([put], "a get freed 48 KiB")


@check("staging.both-bounds-hold", "behaviour", needs=["capacity", "memory_limit"])
def both_bounds_hold(trial: Trial) -> None:
    """With a capacity and a memory limit, a put waits if either is reached."""
    for held in (["a", "b"], ["a" * _LIMIT]):
        staging = WordMap(trial, capacity=2, memory_limit=_LIMIT)
        staging.fill(enumerate(held))
        put = staging.park_put(5, "c")
        staging.get()
        results([put], "a get made room")


@check("staging.freed-memory-admits-all-that-fit", "safety", needs=["memory_limit"])
def freed_memory_admits_all_that_fit(trial: Trial) -> None:
    """One get that frees enough for several waiting puts lets in all that fit, and no more."""
    staging = WordMap(trial, memory_limit=_LIMIT)
    staging.put(0, "a" * _LIMIT)
    puts = [staging.park_put(key, "bbb") for key in (1, 2, 3, 4)]
    staging.get()
    expect_at_most(3, puts, f"only three entries of 3 letters fit in {_LIMIT}")
    with trial.expecting(expected := f"three waiting puts of 3 letters to return once {_LIMIT} are free"):
        trial.until(lambda: sum(put.finished for put in puts) >= 3, expected)
    staging.take(4)
    results(puts, "every entry was taken")


@check("staging.peek-frees-no-memory", "safety", needs=["keyed", "memory_limit"])
def peek_frees_no_memory(trial: Trial) -> None:
    """A peek leaves the count of bytes as it was."""
    staging = WordMap(trial, memory_limit=_LIMIT)
    staging.put(1, "a" * 6)
    staging.peek(1)
    put = staging.start_put(2, "b" * 6)
    put.expect_waiting(f"a put of 6 letters to wait after a peek, with 6 of {_LIMIT} still held")
    staging.peek(1)
    staging.get(1)
    results([put], "the map is empty")
    staging.get(2)
    staging.expect_all_memory_free(_LIMIT, "after two peeks and the gets")


@check("staging.duplicate-put-leaks-no-memory", "safety", needs=["memory_limit"])
def duplicate_put_leaks_no_memory(trial: Trial) -> None:
    """Whatever becomes of a second put of one key, an empty map has all its memory free."""
    staging = WordMap(trial, memory_limit=_LIMIT)
    staging.put(1, "aaaa")
    second = staging.start_put(1, "bbbb")
    second.settle()
    staging.get()
    second.wait("the second put of key 1 to end once the first entry is taken")
    staging.take(staging.size())
    staging.expect_all_memory_free(_LIMIT, "after a duplicate put and the gets")


@check("staging.oversized-put-raises", "behaviour", needs=["memory_limit"])
def oversized_put_raises(trial: Trial) -> None:
    """A put larger than the limit raises ValueError instead of waiting for ever, and charges nothing."""
    staging = WordMap(trial, memory_limit=_LIMIT)
    staging.expect_refusal("put", 1, "a" * (_LIMIT + 1), kind=ValueError)
    staging.expect_all_memory_free(_LIMIT, "after the refused put")


@check("staging.oversized-parts-raise", "behaviour", needs=["partial", "memory_limit"])
def oversized_parts_raise(trial: Trial) -> None:
    """A part that would take its entry past the limit raises ValueError, and a smaller one may follow."""
    staging = WordMap(trial, components=2, memory_limit=_LIMIT)
    staging.put(1, "a" * 6, [0])
    staging.expect_refusal("put", 1, "b" * 6, [1], kind=ValueError)
    staging.expect_room(1, "bbbb", [1], since="the two parts fit exactly")
    staging.expect_get((1, "aaaaaa bbbb"))


@check("staging.parts-count-while-held", "behaviour", needs=["keyed", "partial", "memory_limit"])
def parts_count_while_held(trial: Trial) -> None:
    """A component counts against the limit from its own put to its own get, complete or not."""
    staging = WordMap(trial, components=2, memory_limit=_LIMIT)
    staging.put(1, "a" * 6, [0])
    staging.put(1, "b", [1])
    first = staging.park_put(2, "c" * 6, [0])
    staging.get(1, [0])
    results([first], "a get of one component freed 6 letters")
    second = staging.park_put(3, "dddd", [0])
    staging.get(1, [1])
    results([second], "the last component of key 1 was taken")
    staging.expect_sizes(0, 2, when="with two entries begun")


@check("staging.waiting-parts-both-arrive", "safety", needs=["keyed", "partial", "memory_limit"])
def waiting_parts_both_arrive(trial: Trial) -> None:
    """Two parts of one new key that both wait for memory end up in one complete entry."""
    staging = WordMap(trial, components=2, memory_limit=_LIMIT)
    staging.put(0, "aaaaa", [0])
    staging.put(0, "bbbbb", [1])
    puts = [staging.park_put(1, "c", [0]), staging.park_put(1, "d", [1])]
    staging.get(0)
    results(puts, "the map is empty")
    staging.expect_sizes(1, 0, when="after both parts of key 1 were put")
    staging.expect_get((1, "c d"), key=1)


@check("staging.large-put-is-not-starved", "behaviour", needs=["memory_limit", "no_starvation"])
def large_put_is_not_starved(trial: Trial) -> None:
    """A waiting put that needs most of the memory gets its turn, though small ones keep coming."""
    staging, keys = WordMap(trial, memory_limit=_LIMIT), itertools.count(3)
    staging.fill([(1, "aaa"), (2, "bbb")])
    large = staging.park_put(0, "L" * (_LIMIT - 1))

    def put_one_and_take_one() -> bool:
        staging.start_put(next(keys), "sss").settle()
        staging.get()
        return large.settle()

    trial.until(put_one_and_take_one, expected := "a large put to return while small ones come and go")
    large.result(expected)
