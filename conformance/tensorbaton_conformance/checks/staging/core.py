"""What any bounded queue must do, seen from one or two threads."""

import gc
import weakref

import numpy as np

from .. import Trial, check, expect, expect_equal
from ._maps import WordMap, expect_entries, new_map, numbered


@check("staging.put-then-get", "safety", basic=True)
def put_then_get(trial: Trial) -> None:
    """Each entry that is put comes out once, with its key, and counts in the size until then."""
    staging = WordMap(trial, components=2, capacity=8)
    staging.expect_sizes(0, when="on a new map")
    entries = [(5, "five 5"), (0, "zero 0"), (9, "five 5")]
    for count, (key, words) in enumerate(entries, 1):
        staging.expect_room(key, words, since="the capacity is 8")
        staging.expect_sizes(count, when=f"after {count} puts")
    taken = []
    for left in (2, 1, 0):
        with trial.expecting("get() to return one of the entries held"):
            taken.append(staging.get())
        staging.expect_sizes(left, when=f"after 3 puts and {3 - left} gets")
    expect_entries(taken, entries, "the entries taken")


@check("staging.get-waits-for-put", "safety", basic=True)
def get_waits_for_put(trial: Trial) -> None:
    """A get on an empty map waits, and returns the entry that is put next."""
    for capacity in (0, 2):
        staging = WordMap(trial, capacity=capacity)
        for entry in numbered(range(2)):
            get = staging.park_get()
            staging.expect_room(*entry, since="the map is empty, though a get waits")
            expect_equal(get.result("the waiting get to return after a put"), entry, "the get's result")


@check("staging.capacity-is-exact", "behaviour", needs=["capacity"], basic=True)
def capacity_is_exact(trial: Trial) -> None:
    """A map takes as many entries as its capacity; one more put waits until a get makes room."""
    for capacity in (2, 1, 5):
        staging = WordMap(trial, capacity=capacity)
        *held, extra = entries = numbered(range(capacity + 1))
        for entry in held:
            staging.expect_room(*entry, since=f"the capacity is {capacity}")
        put = staging.start_put(*extra)
        put.expect_waiting(f"put number {capacity + 1} to wait at capacity {capacity}")
        with trial.expecting("get() to return from a full map, though a put waits"):
            first = staging.get()
        put.result("the waiting put to return after a get")
        staging.expect_drained_as([one for one in entries if one != first], "after the waiting put")


@check("staging.no-capacity-is-no-bound", "safety", needs=["capacity"])
def no_capacity_is_no_bound(trial: Trial) -> None:
    """With a capacity of 0, puts never wait and nothing is dropped."""
    staging, entries = WordMap(trial), []
    with trial.expecting("every put to return, since a capacity of 0 is no bound"):
        for key in trial.rounds(2_500, 100_000):
            entries += numbered([key])
            staging.put(*entries[-1])
    staging.expect_drained_as(entries, f"after {len(entries)} puts")


@check("staging.arrays-arrive-unchanged", "safety")
def arrays_arrive_unchanged(trial: Trial) -> None:
    """An array keeps its dtype, shape and values, be it empty, all zeros, strided or large."""
    grid = trial.rng.standard_normal((6, 8))
    arrays = [
        grid,
        grid.T,
        grid[::-2, 1::3],
        np.zeros((), "float32"),
        np.zeros(1, "int32"),
        np.zeros((0, 3), "float32"),
        np.array([[2**63 - 1], [-(2**63)], [2**53 + 1]]),
        grid > 0,
        trial.rng.standard_normal(300_000, np.float32),
    ]
    for array in arrays:
        staging = new_map(trial, [array.dtype.name], capacity=1)
        expected = array.copy()
        with trial.expecting(f"an array of {array.dtype} and shape {array.shape} to pass through"):
            staging.put(1, [array])
            _, values = staging.get()
        expect_equal(values, [expected], "the values taken")
        expect_equal(np.asarray(values[0]).dtype.name, array.dtype.name, "the dtype taken")


@check("staging.keys-have-64-bits", "safety")
def keys_have_64_bits(trial: Trial) -> None:
    """Any signed 64-bit integer is a key, comes back as it was, and can be used again once taken."""
    staging = WordMap(trial)
    entries = numbered([0, -1, -2, 2**32, 2**53, 2**53 + 1, 2**61 - 1, 2**63 - 1, -(2**63)])
    for when in ("after puts of extreme keys", "after the same keys were put again"):
        staging.fill(entries)
        staging.expect_drained_as(entries, when)


@check("staging.oldest-first", "behaviour")
def oldest_first(trial: Trial) -> None:
    """A keyless get on a map that is not ordered takes the entry that was put first."""
    staging = WordMap(trial)
    entries = numbered([7, 3, 11, -4, 0, 90, 5, 2])
    staging.fill(entries[:5])
    taken = staging.take(2)
    staging.fill(entries[5:])
    expect_equal(taken + staging.take(6), entries, "the entries in the order taken")
    if not trial.claims("capacity"):
        return  # it has a bound of its own
    for turn in trial.rounds(600, 6000):  # so that a ring has wrapped whenever it grows
        staging.fill(numbered(range(4 * turn, 4 * turn + 4)))
        expect_equal(staging.take(2), numbered([2 * turn, 2 * turn + 1]), "the oldest, while the map grows")


@check("staging.duplicate-put-loses-nothing", "safety")
def duplicate_put_loses_nothing(trial: Trial) -> None:
    """A put of a key that is already there raises, waits or is kept too; neither entry vanishes."""
    staging = WordMap(trial, capacity=2)
    staging.put(1, "first")
    second = staging.start_put(1, "second")
    second.settle()
    taken = [staging.get()]
    refused = second.wait("the second put of key 1 to end once the first entry is taken")
    expected = [(1, "first")] if refused else [(1, "first"), (1, "second")]
    ending = "raised" if refused else "returned"
    staging.expect_sizes(len(expected) - 1, when=f"after a second put of key 1 {ending}, and one get")
    expect_entries(taken + staging.take(len(expected) - 1), expected, "the entries taken")
    for entry in numbered([2, 3]):
        staging.expect_room(*entry, since="the duplicate must not keep a place in the map")


@check("staging.maps-are-independent", "safety")
def maps_are_independent(trial: Trial) -> None:
    """Two maps made alike share no entries and no room."""
    one, other = WordMap(trial, capacity=1), WordMap(trial, capacity=1)
    one.put(1, "one")
    other.expect_sizes(0, when="after a put into another map")
    other.expect_room(1, "other", since="it is another map that is full")
    WordMap(trial, capacity=1).expect_sizes(0, when="on a third, new map")
    one.expect_drained_as([(1, "one")], "in the first map")
    other.expect_drained_as([(1, "other")], "in the second map")


@check("staging.results-stay-intact", "safety")
def results_stay_intact(trial: Trial) -> None:
    """What a get has returned is the caller's: later puts and gets do not change it."""
    staging = new_map(trial, ["int64"], capacity=2)
    taken = []
    for key in range(12):
        staging.put(key, [np.arange(16) + key])
        taken.append(staging.get())
    expected = [(key, [np.arange(16) + key]) for key in range(12)]
    for entry, wanted in zip(taken, expected, strict=True):
        expect_equal(entry, wanted, "an earlier result, after the map was used further")
    staging, tails = new_map(trial, ["int64"]), []
    for key, size in enumerate(np.repeat([16, 20_000, 200_000], 4).tolist()):
        staging.put(key, [np.full(size, key)])
        tails.append(staging.get()[1][0][-2:])
    expect_equal(
        tails, [np.full(2, key) for key in range(12)], "slices that outlived the results that they are of"
    )


@check("staging.taken-entries-are-released", "safety")
def taken_entries_are_released(trial: Trial) -> None:
    """A map does not go on holding the arrays that have passed through it."""
    staging, watched = new_map(trial, ["int64"], capacity=2), []
    for key in range(40):
        array = np.full(64, key)
        staging.put(key, [array])
        watched.append([weakref.ref(array), weakref.ref(np.asarray(staging.get()[1][0]))])
    gc.collect()
    alive = sum(any(reference() is not None for reference in pair) for pair in watched)
    # A ring of buffers may rightly keep a few.
    expect(alive <= 20, "the arrays of 40 entries, put and taken, to be freed", f"{alive} are still alive")
