"""TensorFlow's 13 tests of MapStagingArea, with their sizes.

Here values differ from entry to entry and are compared whole, a blocked put is found by the state of its
thread and not by 50 ms of silence, and the bound tests look at what comes back.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...contracts.staging import StagingMap
from .. import Trial, check, expect, expect_equal, expect_raises
from ._maps import if_claimed, new_map

_NAMES = ["x", "v", "f"]


def _matrix(trial: Trial) -> Any:
    return trial.rng.standard_normal((128, 128), np.float32)


def _scalar(value: float, dtype: str = "float32") -> Any:
    return np.array(value, dtype)


def _expect_sizes(staging: StagingMap, complete: int, incomplete: int) -> None:
    sizes = [staging.size(), staging.incomplete_size()]
    expect_equal(sizes, [complete, incomplete], "size() and incomplete_size()")


def _stay_one_ahead(trial: Trial, staging: StagingMap, entry: Callable[[int], Any]) -> None:
    """Ten steps, each of which puts the next entry while it gets the last one."""
    entries = [entry(step) for step in range(11)]
    staging.put(0, entries[0])
    for step in range(10):
        put = trial.start(f"put({step + 1})", staging.put, step + 1, entries[step + 1])
        expect_equal(staging.get(step), (step, entries[step]), f"the result of get({step})")
        put.result(f"{put.name} to return")
    expect_equal(staging.size(), 1, "size() with the last entry left")


@check("staging.simple", "upstream", needs=["keyed"], upstream="TensorFlow testSimple")
def simple(trial: Trial) -> None:
    """A get returns the matrix that was put under its key, while the next one is being put."""
    _stay_one_ahead(trial, new_map(trial, ["float32"]), lambda _: [_matrix(trial)])


@check("staging.multiple", "upstream", needs=["keyed"], upstream="TensorFlow testMultiple")
def multiple(trial: Trial) -> None:
    """The components of an entry come back together and in their order."""
    _stay_one_ahead(trial, new_map(trial, ["float32"] * 2), lambda step: [_scalar(step - 1), _matrix(trial)])


@check("staging.dictionary", "upstream", needs=["keyed", "names"], upstream="TensorFlow testDictionary")
def dictionary(trial: Trial) -> None:
    """With names, an entry goes in and comes out as a dict."""
    staging = new_map(trial, ["float32"] * 2, names=["x", "v"], **if_claimed(trial, shapes=[[], [128, 128]]))
    _stay_one_ahead(trial, staging, lambda step: {"x": _scalar(step - 1), "v": _matrix(trial)})


@check("staging.colocation", "upstream", needs=["keyed", "placement"], upstream="TensorFlow testColocation")
def colocation(trial: Trial) -> None:
    """A map is on the device it was given, and a caller on the CPU can read what get and peek return."""
    staging = new_map(trial, ["float32"], device=trial.options.device)
    on = str(staging.device)
    expect(on in (trial.options.device, f"{trial.options.device}:0"), f"device {trial.options.device}", on)
    first, second = _matrix(trial), _matrix(trial)
    staging.put(1, [first])
    staging.put(2, [second])
    expect_equal(staging.peek(1), [first], "the result of peek(1)")
    expect_equal(staging.get(1), (1, [first]), "the result of get(1)")
    expect_equal(staging.get(), (2, [second]), "the result of get()")


@check("staging.peek", "upstream", needs=["keyed"], upstream="TensorFlow testPeek")
def peek(trial: Trial) -> None:
    """A peek returns an entry's values and leaves the entry there."""
    staging = new_map(trial, ["int32"], **if_claimed(trial, shapes=[[]]))
    for key in range(10):
        staging.put(key, [_scalar(100 + key, "int32")])
    for key in range(10):
        expect_equal(staging.peek(key), [_scalar(100 + key, "int32")], f"the result of peek({key})")
    expect_equal(staging.size(), 10, "size() after ten puts and ten peeks")


@check("staging.size-and-clear", "upstream", needs=["clear"], upstream="TensorFlow testSizeAndClear")
def size_and_clear(trial: Trial) -> None:
    """Each put adds one to the size, and clear takes it to 0."""
    options = if_claimed(trial, names=["x", "v"], shapes=[[], [128, 128]])
    staging = new_map(trial, ["float32"] * 2, **options)
    for count, key in enumerate((3, 1), 1):
        values = {"x": _scalar(-1), "v": _matrix(trial)}
        staging.put(key, values if "names" in options else list(values.values()))
        expect_equal(staging.size(), count, f"size() after put({key})")
    staging.clear()
    expect_equal(staging.size(), 0, "size() after clear()")


def _overfill(trial: Trial, staging: StagingMap, values: list[Any], room: int) -> None:
    """One thread puts all the values into a map with room for fewer."""
    returned: list[int] = []

    def produce() -> None:
        for key, value in enumerate(values):
            staging.put(key, [value])
            returned.append(key)

    producer = trial.start("the producer", produce)
    trial.until(lambda: len(returned) >= room or producer.finished, f"{room} puts to return")
    producer.expect_waiting(f"the producer to wait after {room} of its {len(values)} puts")
    expect_equal(len(returned), room, "the number of puts that return before any get")
    taken = [staging.get() for _ in values[room:]]
    producer.result("the producer to finish once there is room")
    expect_equal(staging.size(), room, "size() when the producer has finished")
    taken += [staging.get() for _ in range(room)]
    taken.sort(key=lambda entry: entry[0])
    expect_equal(taken, [(key, [value]) for key, value in enumerate(values)], "the entries taken, by key")


@check("staging.capacity", "upstream", needs=["capacity"], upstream="TensorFlow testCapacity")
def capacity(trial: Trial) -> None:
    """Of five puts into a map of capacity 3, three return, and the others wait for gets."""
    staging = new_map(trial, ["int32"], capacity=3, **if_claimed(trial, shapes=[[]]))
    _overfill(trial, staging, [_scalar(100 + key, "int32") for key in range(5)], room=3)


@check("staging.memory-limit", "upstream", needs=["memory_limit"], upstream="TensorFlow testMemoryLimit")
def memory_limit(trial: Trial) -> None:
    """Of five puts of 200 KiB under a limit of 512 KiB, two return, and the others wait for gets."""
    chunks = [trial.rng.integers(0, 256, 200 * 1024, np.uint8) for _ in range(5)]
    _overfill(trial, new_map(trial, ["uint8"], memory_limit=512 * 1024), chunks, room=2)


@check("staging.ordering", "upstream", needs=["ordered"], upstream="TensorFlow testOrdering")
def ordering(trial: Trial) -> None:
    """Keys put into an ordered map in falling order come out in rising order."""
    staging = new_map(trial, ["int32"], ordered=True, **if_claimed(trial, shapes=[[]]))
    for key in reversed(range(10)):
        staging.put(key, [_scalar(100 + key, "int32")])
    expect_equal(staging.size(), 10, "size() after ten puts")
    for key in range(10):
        expect_equal(staging.get(), (key, [_scalar(100 + key, "int32")]), f"the result of get number {key}")
    expect_equal(staging.size(), 0, "size() after ten gets")


class _ThreeFloats:
    """The map of the partial tests, addressed by letters whether it has names or not.

    Component number n of key k holds 10 k + n + 1.
    """

    def __init__(self, trial: Trial, named: bool) -> None:
        self._named = named
        options: dict[str, Any] = {"names": _NAMES} if named else {}
        self.staging = new_map(trial, ["float32"] * 3, **options)

    def values(self, key: int, letters: str) -> Any:
        values = {letter: _scalar(10 * key + _NAMES.index(letter) + 1) for letter in letters}
        return values if self._named else list(values.values())

    def indices(self, letters: str) -> list[Any]:
        return [letter if self._named else _NAMES.index(letter) for letter in letters]

    def put(self, key: int, letters: str, sizes: tuple[int, int]) -> None:
        indices: dict[str, Any] = {} if self._named else {"indices": self.indices(letters)}
        self.staging.put(key, self.values(key, letters), **indices)
        _expect_sizes(self.staging, *sizes)

    def get(self, key: int, letters: str, sizes: tuple[int, int], keyless: bool = False) -> None:
        indices: dict[str, Any] = {} if letters == "xvf" else {"indices": self.indices(letters)}
        entry = self.staging.get(**indices) if keyless else self.staging.get(key, **indices)
        expect_equal(entry, (key, self.values(key, letters)), f"components {letters} of key {key}")
        _expect_sizes(self.staging, *sizes)

    def begin_two_and_finish_one(self) -> None:
        _expect_sizes(self.staging, 0, 0)
        self.put(0, "xf", (0, 1))
        self.put(1, "xf", (0, 2))
        self.put(0, "v", (1, 1))


def _partial_insert(three: _ThreeFloats) -> None:
    three.begin_two_and_finish_one()
    three.get(0, "xvf", (0, 1))
    three.put(1, "v", (1, 0))
    three.get(1, "xvf", (0, 0))


@check(
    "staging.partial-dict-insert",
    "upstream",
    needs=["keyed", "partial", "names"],
    upstream="TensorFlow testPartialDictInsert",
)
def partial_dict_insert(trial: Trial) -> None:
    """An entry put in parts by name is incomplete until its last part arrives."""
    _partial_insert(_ThreeFloats(trial, named=True))


@check(
    "staging.partial-index-insert",
    "upstream",
    needs=["keyed", "partial"],
    upstream="TensorFlow testPartialIndexInsert",
)
def partial_index_insert(trial: Trial) -> None:
    """An entry put in parts by position is incomplete until its last part arrives."""
    _partial_insert(_ThreeFloats(trial, named=False))


@check(
    "staging.partial-dict-gets-and-peeks",
    "upstream",
    needs=["keyed", "partial", "names"],
    upstream="TensorFlow testPartialDictGetsAndPeeks",
)
def partial_dict_gets_and_peeks(trial: Trial) -> None:
    """Components can be peeked at and taken by name, and each can be taken only once."""
    three = _ThreeFloats(trial, named=True)
    three.begin_two_and_finish_one()
    for letters in ("xf", "v"):
        peeked = three.staging.peek(0, indices=three.indices(letters))
        expect_equal(peeked, three.values(0, letters), f"a peek at components {letters} of key 0")
    _expect_sizes(three.staging, 1, 1)
    three.get(0, "xf", (1, 1))
    with trial.expecting(expected := "a second get of components x and f of key 0 to raise"):
        expect_raises(lambda: three.staging.get(0, indices=["x", "f"]), expected)
    three.get(0, "v", (0, 1))
    three.put(1, "v", (1, 0))
    three.get(1, "xf", (1, 0), keyless=True)
    three.get(1, "v", (0, 0), keyless=True)


@check(
    "staging.partial-index-gets",
    "upstream",
    needs=["keyed", "partial"],
    upstream="TensorFlow testPartialIndexGets",
)
def partial_index_gets(trial: Trial) -> None:
    """An entry taken in parts by position counts in the size until its last part leaves."""
    three = _ThreeFloats(trial, named=False)
    three.put(0, "xvf", (1, 0))
    three.get(0, "xf", (1, 0))
    three.get(0, "v", (0, 0))
