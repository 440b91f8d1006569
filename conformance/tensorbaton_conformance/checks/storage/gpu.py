"""Storage on a GPU."""

import multiprocessing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Trial, check, expect_equal, expect_raises
from .._gpu import Rig
from ._steps import Holder, attach_and_hold, close_all, create_and_hold, random_values

# In the first, the reader takes longer to start CUDA than a write can be held back.
_ROUNDS = 3


def _read(trial: Trial, held: list[Any]) -> NDArray[Any]:
    return np.array(held[0].array)


@check("storage.gpu-copy-is-complete-when-named", "behaviour", needs=["from_array"], gpu=True)
def copy_is_complete_when_named(trial: Trial) -> None:
    """`from_array` of a device array is on the GPU, and another process sees all of it at once."""
    other, rig, kept = Holder(trial), Rig(trial), []
    for _ in range(_ROUNDS):
        values = random_values(trial)
        with rig.new_stream():
            storage = rig.impl.SharedStorage.from_array(
                rig.late(values), name=trial.unique_name(), device=rig.device
            )
        kept.append(storage)  # freeing an earlier one would wait for the GPU
        other.do(attach_and_hold, storage.name)
        expect_equal(other.do(_read), values, "the array in the other process")
        rig.expect(storage.array, values, "the maker's array")
        other.do(close_all)


def _double(storage: Any) -> None:
    storage.array[...] = storage.array * 2
    storage.close()


@check("storage.gpu-memory-reaches-a-spawned-child", "behaviour", needs=["transfer"], gpu=True)
def memory_reaches_a_spawned_child(trial: Trial) -> None:
    """A spawned child gets the same device memory, and sending and closing each finish the writes queued before."""
    rig, values = Rig(trial), random_values(trial)
    storage = rig.impl.SharedStorage.create(
        values.shape, "float32", name=trial.unique_name(), device=rig.device
    )
    with (
        trial.expecting("a spawned worker to do its task"),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        for _ in range(_ROUNDS):
            values = random_values(trial)
            with rig.new_stream():
                rig.write_late(storage.array, values)
            pool.apply(_double, (storage,))
            rig.expect(storage.array, values * 2, "the array after the worker doubled it")


@check("storage.gpu-ended-owner-is-refused", "behaviour", gpu=True)
def ended_owner_is_refused(trial: Trial) -> None:
    """Once the process that made a storage on a GPU has ended, attaching and asking for the array raise."""
    attach = trial.impl.SharedStorage.attach
    for killed in (False, True):
        owner, values = Holder(trial), random_values(trial)
        name = owner.do(create_and_hold, values)
        storage = attach(name, "float32")
        expect_equal(storage.array, values, "the array while its maker runs")
        owner.end(killed)
        expect_raises(lambda: attach(name, "float32"), "attach to raise")  # noqa: B023
        expect_raises(lambda: storage.array.shape, "asking for the array to raise")  # noqa: B023
