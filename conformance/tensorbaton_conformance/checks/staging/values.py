"""What goes into a map: names, shapes, dtypes and copies; and where the map itself is."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .. import Trial, check, expect, expect_equal, expect_raises, shown
from ._maps import new_map

_BAD_ARGUMENT = (ValueError, TypeError)


@check("staging.names-decide-places", "behaviour", needs=["names"])
def names_decide_places(trial: Trial) -> None:
    """A dict's values are matched by name, whatever its order, and an unknown name is refused."""
    staging = new_map(trial, ["int64"] * 3, names=["z", "a", "m"])
    values = {"m": np.arange(1), "z": np.arange(2), "a": np.arange(3)}
    misnamed = {"z": np.arange(2), "a": np.arange(3), "typo": np.arange(1)}
    expect_raises(lambda: staging.put(1, misnamed), "a put with an unknown name to raise", _BAD_ARGUMENT)
    staging.put(1, dict(values))
    expect_equal(staging.size(), 1, "size() after a refused put and a good one")
    expect_equal(staging.get(), (1, values), "the result of get()")


def _expect_refused(trial: Trial, bad_entries: list[list[Any]]) -> None:
    staging = new_map(trial, ["int32", "float32"], capacity=1, shapes=[[], [None, 3]])
    for values in bad_entries:
        described = ", ".join(f"{array.dtype}{list(array.shape)}" for array in values)
        expected = f"a put of {described} to raise, where int32[] and float32[None, 3] are declared"
        expect_raises(partial(staging.put, 1, values), expected, _BAD_ARGUMENT)
    for rows in (2, 0, 5):
        good = [np.array(rows, "int32"), np.ones((rows, 3), "float32")]
        with trial.expecting("a put that fits the declaration to return, after puts that did not"):
            staging.put(1, good)
        expect_equal(staging.get(), (1, good), "the result of get()")


@check("staging.wrong-shape-is-refused", "behaviour", needs=["shapes"])
def wrong_shape_is_refused(trial: Trial) -> None:
    """A put whose array has another shape than declared raises and changes nothing; None allows any length."""
    shapes = [((5,), (2, 3)), ((1,), (2, 3)), ((), (2, 4)), ((), (3,)), ((), (2, 3, 1)), ((), (2, 1))]
    _expect_refused(trial, [[np.ones(one, "int32"), np.ones(other, "float32")] for one, other in shapes])


@check("staging.wrong-dtype-is-refused", "behaviour", needs=["shapes"])
def wrong_dtype_is_refused(trial: Trial) -> None:
    """A put of arrays of another dtype than declared, or of too many, raises and changes nothing."""
    number, rows = np.ones((), "int32"), np.ones((2, 3), "float32")
    wrong = [[number.astype("float32"), rows], [number, rows.astype("float64")], [number, rows, rows]]
    _expect_refused(trial, wrong)


@check("staging.numbers-are-not-mangled", "safety", needs=["shapes"])
def numbers_are_not_mangled(trial: Trial) -> None:
    """A Python number that the declared dtype cannot hold is refused, never rounded or wrapped."""
    for dtype, value in (
        ("int32", 1.5),
        ("int32", [2, 0.5]),
        ("uint8", 300),
        ("uint8", [-1]),
        ("int32", 2**40),
    ):
        staging = new_map(trial, [dtype], shapes=[list(np.shape(value))])
        if not trial.start(f"a put of {value}", staging.put, 1, [value]).wait("the put to end"):
            expect_equal(
                staging.get()[1], [np.asarray(value)], f"what a {dtype} component returns of {value}"
            )


@check("staging.put-copies", "safety", needs=["copies"])
def put_copies(trial: Trial) -> None:
    """Once a put has returned, writing to its arrays or its list does not change the entry."""
    staging, pool = new_map(trial, ["uint8", "uint8"]), np.zeros(4096, "uint8")
    aligned = -pool.ctypes.data % 64  # some systems copy an array only if it is not aligned
    for key, array in enumerate([np.zeros(256, "uint8"), pool[aligned + 1 :][:256], pool[aligned:][:256]]):
        array[:] = expected = np.arange(256, dtype="uint8")
        values = [array, array[:64]]
        staging.put(key, values)
        array[:] = 0
        values.clear()
        what = f"the entry after its source, at {array.ctypes.data % 64} past a multiple of 64, was zeroed"
        expect_equal(staging.get(), (key, [expected, expected[:64]]), what)


class _Subclass(np.ndarray[Any, Any]):
    pass


def _forms(trial: Trial, size: int) -> Iterator[tuple[str, Any, Any]]:
    """Ways to hold an array: its description, what is put, and a writable array on the same memory."""
    yield "a subclass of ndarray", (array := np.ones(size, "int32")).view(_Subclass), array
    yield "a memmap", (array := np.memmap(trial.folder / f"mapped-{size}", "int32", "w+", shape=size)), array
    yield "an array on a bytearray", (array := np.frombuffer(bytearray(4 * size), "int32")), array
    yield "an array in Fortran order", (array := np.ones((size, 2), "int32", order="F")), array
    yield "a reversed view", (array := np.ones(size, "int32"))[::-1], array
    yield "a broadcast view", np.broadcast_to(array := np.ones(size, "int32"), (2, size)), array
    yield "a view of one element", (array := np.ones(1, "int32")).reshape(()), array
    (array := np.ones(size, "int32")).flags.writeable = False
    yield "an array that is read-only for now", array, array


@check("staging.any-array-is-copied", "safety", needs=["copies"])
def any_array_is_copied(trial: Trial) -> None:
    """A put copies its array whatever its class, order, owner or size, unless it refuses it."""
    for size in (6, 20_000, 300_000):
        for form, array, memory in _forms(trial, size):
            was_writable, staging = memory.flags.writeable, new_map(trial, ["int32"])
            memory.flags.writeable = True
            memory[...] = np.arange(1, memory.size + 1).reshape(memory.shape)
            memory.flags.writeable, expected = was_writable, np.array(array)
            if not trial.start(f"a put of {form}", staging.put, 1, [array]).wait("the put to end"):
                memory.flags.writeable = True
                memory[...] = 0
                got = np.asarray(staging.get()[1][0])
                expect_equal(got, expected, f"the entry after its source, {form} of {array.size}, was zeroed")


@check("staging.name-is-shown", "behaviour", needs=["placement"])
def name_is_shown(trial: Trial) -> None:
    """A map shows the name it was given, and by default one from the name scope, if there are scopes."""
    expect_equal(new_map(trial, ["uint8"], name="batches").name, "batches", "the name")
    if hasattr(trial.impl, "name_scope"):
        with trial.impl.name_scope("loader"):
            staging = new_map(trial, ["uint8"])
        expect(staging.name.startswith("loader"), "a name within the scope 'loader'", shown(staging.name))
