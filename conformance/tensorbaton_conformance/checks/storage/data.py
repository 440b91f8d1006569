"""What is in a storage, and who sees it."""

from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Link, Trial, check, expect, expect_equal
from ._steps import (
    DTYPES,
    Holder,
    attach_and_hold,
    attempt,
    contents,
    create,
    expect_gone,
    expect_kept,
    filled,
    random_values,
)


@check("storage.attach-sees-the-values", "safety", basic=True)
def attach_sees_the_values(trial: Trial) -> None:
    """Whoever attaches to a name sees what its creator wrote."""
    values = random_values(trial, 1024)
    storage = filled(trial, values)
    expect_equal(contents(trial, storage.name), values, "the attached array")


@check("storage.create-gives-shape-and-dtype", "behaviour")
def create_gives_shape_and_dtype(trial: Trial) -> None:
    """The array has the shape, given as an integer or a tuple, and the dtype asked for, by default float32."""
    for shape, dtype in ((7, "int16"), ((5,), "float64"), ((2, 3, 4), "uint8")):
        with closing(create(trial, shape, dtype)) as storage:
            expect_equal(storage.array.shape, np.empty(shape).shape, f"the shape from create({shape})")
            expect_equal(storage.array.dtype.name, dtype, "the dtype")
    with closing(trial.impl.SharedStorage.create(3, name=trial.unique_name())) as storage:
        expect_equal(storage.array.dtype.name, "float32", "the default dtype")


@check("storage.new-is-zeroed", "safety")
def new_is_zeroed(trial: Trial) -> None:
    """A new storage holds zeros, also where an earlier one of that size or name held data."""
    for size in (3, 5000):
        name = trial.unique_name()
        for chosen in (name, name, None, None):
            if (storage := attempt(create, trial, size, "float32", chosen)) is not None:
                expect_equal(np.array(storage.array), np.zeros(size), "a new storage")
                storage.array[...] = random_values(trial, size)
                storage.close()
                storage = None


@check("storage.attach-is-flat-and-exact", "safety")
def attach_is_flat_and_exact(trial: Trial) -> None:
    """An attached array holds exactly the creator's elements, flat and in row-major order."""
    for shape in ((1,), (3, 5), (4095,), (4097,), (3, 7, 50_001), (5_000_003,)):
        values = random_values(trial, shape, "uint8")
        with closing(filled(trial, values)) as storage:
            expect_equal(contents(trial, storage.name, "uint8"), values.ravel(), f"shape {shape}, attached")


@check("storage.every-dtype-is-shared", "safety")
def every_dtype_is_shared(trial: Trial) -> None:
    """Elements of every numeric dtype that `create` accepts arrive unchanged."""
    for dtype in DTYPES:
        values = random_values(trial, 77, dtype)
        if (storage := attempt(create, trial, 77, dtype)) is not None:
            storage.array[...] = values
            expect_equal(contents(trial, storage.name, dtype), values, f"the attached {dtype} array")
            storage.close()


def _swap_values(trial: Trial, held: list[Any], values: NDArray[Any]) -> NDArray[Any]:
    found = np.array(held[0].array)
    held[0].array[...] = values
    return found


@check("storage.writes-are-shared", "safety")
def writes_are_shared(trial: Trial) -> None:
    """Two processes that hold a storage see each other's later writes, with no further call."""
    other, storage = Holder(trial), create(trial, 300_001)
    other.do(attach_and_hold, storage.name)
    for _ in range(3):
        ours, theirs = random_values(trial, (2, 300_001))
        storage.array[...] = ours
        expect_equal(other.do(_swap_values, theirs), ours, "the creator's write, in the other process")
        expect_equal(storage.array, theirs, "the other process's write, in the creator")


def _hold_some(trial: Trial, link: Link, number: int) -> None:
    storages = [filled(trial, np.full(9, number * 10 + index), None) for index in range(5)]
    link.send()
    link.receive()
    link.send([storage.array.tolist() for storage in storages])
    for storage in storages:
        storage.close()


@check("storage.unnamed-storages-are-distinct", "safety")
def unnamed_storages_are_distinct(trial: Trial) -> None:
    """Storages made without a name never collide, among threads or forked processes."""
    first = create(trial, 9, name=None)  # so that the forks inherit whatever state names come from
    others = [trial.process(_hold_some, number) for number in range(3)]
    for other in others:
        other.receive("each process to create its storages")
    for number, other in enumerate(others):
        other.send()
        wanted = [[number * 10 + index] * 9 for index in range(5)]
        expect_equal(other.receive(), wanted, f"the values in process {number}'s storages")
        other.result()
    made = trial.together([lambda: [create(trial, 9, name=None) for _ in range(4)]] * 4, "all to create")
    names = [first.name, *(storage.name for storages in made for storage in storages)]
    expect_equal(len(set(names)), len(names), "the number of different names")


@check("storage.no-size-is-empty-or-refused", "safety")
def no_size_is_empty_or_refused(trial: Trial) -> None:
    """A size of zero or less gives an empty storage or a refusal, which under `auto_remove` leaves no file."""
    for shape in (0, (3, 0), -1):
        name = trial.unique_name()
        with trial.expecting(expected := f"create({shape}) to be refused, or empty"):
            storage = attempt(create, trial, shape, "float32", name)
        if storage is not None:
            expect(storage.array.size == 0, expected, f"it has {storage.array.size} elements")
        elif trial.claims("auto_remove"):
            expect_gone(trial, name, f"by a refused create({shape})")


@check("storage.from-array-copies", "behaviour", needs=["from_array"])
def from_array_copies(trial: Trial) -> None:
    """`from_array` shares a copy with the source's shape, dtype and values, whatever its layout."""
    base = random_values(trial, (301, 400), "int16")
    for source in (base.copy(), base.T, base[::2, ::-3], np.broadcast_to(base[0], (3, 400)), base[0, 0, ...]):
        with closing(trial.impl.SharedStorage.from_array(source, name=trial.unique_name())) as storage:
            expect_equal(np.array(storage.array), source, "the storage's array")
            expect_equal(storage.array.dtype.name, "int16", "its dtype")
            expect_kept(trial, storage.name, source, "while the storage is open")
            expect(not np.shares_memory(storage.array, source), "a copy", "the source's own memory")
