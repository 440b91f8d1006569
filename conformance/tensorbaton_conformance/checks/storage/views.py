"""The `views` capability."""

import gc

import numpy as np

from .. import Trial, check, expect, expect_equal
from ._steps import attempt, expect_gone, expect_kept, filled, random_values

_SIZE = 60


@check("storage.view-aliases-elements", "behaviour", needs=["views"])
def view_aliases_elements(trial: Trial) -> None:
    """A view reads and writes the elements that its shape, offset and strides select, counted from 0."""
    for dtype in ("uint8", "float64"):
        storage = filled(trial, np.arange(_SIZE).astype(dtype).reshape(6, 10))
        for shape, offset, strides in (
            ((4, 5), 0, None),
            ((2, 3, 4), 36, None),
            ((1,), _SIZE - 1, None),
            ((10, 6), 0, (1, 10)),
            ((3, 2), 7, (25, 2)),
        ):
            steps = np.empty(shape, "uint8").strides if strides is None else strides
            positions = offset + np.tensordot(steps, np.indices(shape), 1)
            view, call = (
                storage.view(shape, offset=offset, strides=strides),
                f"view({shape}, {offset}, {strides})",
            )
            expect_equal(view, storage.array.ravel()[positions], f"{call} of {dtype}")
            view[...] = values = random_values(trial, shape, dtype)
            expect_equal(storage.array.ravel()[positions], values, f"the storage after a write to {call}")


@check("storage.view-stays-inside", "safety", needs=["views"])
def view_stays_inside(trial: Trial) -> None:
    """A view that would reach before or past its storage is refused."""
    storage = filled(trial, random_values(trial, _SIZE))
    start = storage.array.ctypes.data
    for shape, offset, strides in (
        ((_SIZE + 1,), 0, None),
        ((_SIZE,), 1, None),
        ((1,), _SIZE, None),
        ((2,), -1, None),
        ((2,), 0, (_SIZE,)),
        ((3, 3), 1, (29, 1)),
        ((3,), 1, (-1,)),
        ((2, 2), 5, (10, -10)),
        ((5,), 0, (2**62,)),  # the reach is 0 in 64-bit arithmetic
    ):
        if (view := attempt(storage.view, shape, offset=offset, strides=strides)) is not None:
            reaches = [(length - 1) * step for length, step in zip(view.shape, view.strides, strict=True)]
            first = view.ctypes.data - start + sum(min(0, reach) for reach in reaches)
            end = view.ctypes.data - start + sum(max(0, reach) for reach in reaches) + view.itemsize
            seen = f"it gave bytes [{first}, {end}) of a storage of {storage.array.nbytes}"
            inside = view.size == 0 or 0 <= first < end <= storage.array.nbytes
            expect(inside, f"view({shape}, {offset}, {strides}) to be refused", seen)


@check("storage.view-outlives-handle", "safety", needs=["views"])
def view_outlives_handle(trial: Trial) -> None:
    """A view stays valid after its handle is closed and collected."""
    values = random_values(trial, 50_000)
    storage = filled(trial, values)
    view = storage.view((100,), offset=5, strides=(400,))
    with trial.expecting("the view to stay valid"):
        attempt(storage.close)
        del storage
        gc.collect()
        expect_equal(view, values[5:40_005:400], "the view")


@check("storage.view-holds-name", "safety", needs=["views", "auto_remove"])
def view_holds_name(trial: Trial) -> None:
    """The name lasts while a view does, though the handle is closed, and goes with it."""
    values = random_values(trial)
    storage = filled(trial, values)
    name, view = storage.name, storage.view((3,), offset=7, strides=(2,))
    attempt(storage.close)
    del storage
    expect_kept(trial, name, values, "while a view does")
    del view
    expect_gone(trial, name, "once the view is collected too")
