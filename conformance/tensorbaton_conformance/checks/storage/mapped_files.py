"""The `raw_file` capability: the file behind a storage, and mappings of other files."""

import gc
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Trial, check, expect, expect_equal, expect_raises
from ._steps import attempt, contents, create, expect_kept, filled, random_values


def _file_of(trial: Trial, values: NDArray[Any]) -> Path:
    path = trial.folder / "mapped file"
    values.tofile(path)
    return path


@check("storage.attach-names-the-dtype", "behaviour", needs=["raw_file"])
def attach_names_the_dtype(trial: Trial) -> None:
    """Attaching with another dtype gives the same bytes."""
    values = random_values(trial, 33, "int64")
    storage = filled(trial, values)
    expect_equal(contents(trial, storage.name, "uint16"), values.view("uint16"), "the bytes, as uint16")


@check("storage.objects-are-refused", "safety", needs=["raw_file"])
def objects_are_refused(trial: Trial) -> None:
    """No array of Python objects is put on shared bytes, where its addresses would crash a reader."""
    storage = create(trial, 4, "int64")
    for how, made in {
        "create": attempt(create, trial, 4, "object"),
        "attach": attempt(trial.impl.SharedStorage.attach, storage.name, "object"),
    }.items():
        granted = made is not None and attempt(lambda one: one.array.dtype.hasobject, made)
        expect(not granted, f"{how} to refuse the object dtype", "it gave an array of objects")


@check("storage.name-stays-in-folder", "safety", needs=["raw_file"])
def name_stays_in_folder(trial: Trial) -> None:
    """A name that looks like a path neither creates nor opens the file at that path."""
    values = random_values(trial)
    old, new = _file_of(trial, values), trial.folder / "new"
    for prefix in ("", "../" * 12):
        with_new = attempt(create, trial, 4, "float32", f"{prefix}{new}")
        expect(not new.exists(), "no file outside the shared-memory folder", f"create made {new}")
        found = attempt(contents, trial, f"{prefix}{old}")
        expect(found is None, "no attach to a file outside the shared-memory folder", f"it mapped {old}")
        if with_new is not None:
            with_new.close()


@check("storage.mapped-writes-reach-file", "safety", needs=["raw_file"])
def mapped_writes_reach_file(trial: Trial) -> None:
    """A shared mapping shows the whole file, and its writes are in the file after it is closed."""
    before, after = random_values(trial, (2, 3001), "int16")
    path = _file_of(trial, before)
    with closing(trial.impl.SharedStorage.map_file(str(path), "int16")) as mapped:
        expect_equal(np.array(mapped.array), before, "the mapped file")
        mapped.array[...] = after
    del mapped
    gc.collect()
    expect(path.exists(), "a mapped file to stay", "it was removed")
    expect_equal(np.fromfile(path, "int16"), after, "the file after the mapping was closed")


@check("storage.mapping-a-storage-keeps-name", "safety", needs=["raw_file"])
def mapping_a_storage_keeps_name(trial: Trial) -> None:
    """Closing a plain mapping of a storage's file leaves the storage's name alone."""
    values = random_values(trial)
    storage = filled(trial, values)
    trial.impl.SharedStorage.map_file(str(storage.path), "float32").close()
    expect_kept(trial, storage.name, values, "after a mapping of its file was closed")


@check("storage.mapping-never-loses-bytes", "safety", needs=["raw_file"])
def mapping_never_loses_bytes(trial: Trial) -> None:
    """Mapping fewer or more elements than a file has keeps every byte of it, and what is added is zero."""
    values = random_values(trial, 1500, "uint8") | 1
    path = _file_of(trial, values)
    for size in (10, 9000):
        wanted = np.concatenate([values, np.zeros(max(0, size - values.size), "uint8")])
        if (mapped := attempt(trial.impl.SharedStorage.map_file, str(path), "uint8", size=size)) is not None:
            with closing(mapped), trial.expecting("all of the mapping to be readable"):
                expect_equal(np.array(mapped.array), wanted[:size], f"a mapping of {size} elements")
        expect_equal(np.fromfile(path, "uint8")[: values.size], values, f"the file after mapping {size}")


@check("storage.size-grows-mapped-file", "safety", needs=["raw_file"])
def size_grows_mapped_file(trial: Trial) -> None:
    """A shared mapping of more elements than the file has is refused, or grows the file to hold them."""
    path, values = _file_of(trial, np.ones(3, "float64")), random_values(trial, 2000, "float64")
    if (mapped := attempt(trial.impl.SharedStorage.map_file, str(path), "float64", size=2000)) is None:
        expect_equal(np.fromfile(path, "float64"), np.ones(3), "the file after the refusal")
        return
    with closing(mapped):
        mapped.array[...] = values
    expect_equal(np.fromfile(path, "float64"), values, "the grown file")


@check("storage.private-mapping-leaves-file", "safety", needs=["raw_file"])
def private_mapping_leaves_file(trial: Trial) -> None:
    """A copy-on-write mapping can be written to, and never changes or grows its file."""
    values = random_values(trial)
    path = _file_of(trial, values)
    with closing(trial.impl.SharedStorage.map_file(str(path), "float32", shared=False)) as mapped:
        expect_equal(np.array(mapped.array), values, "the mapped file")
        mapped.array[...] = -values
        expect_equal(np.array(mapped.array), -values, "the mapping after a write")
    longer = attempt(trial.impl.SharedStorage.map_file, str(path), "float32", size=50_000, shared=False)
    if longer is not None:
        with trial.expecting("a private mapping past the file's end to be refused, or usable"):
            longer.array[...] = 1
    expect_equal(np.fromfile(path, "float32"), values, "the file")


@check("storage.missing-file-leaves-nothing", "safety", needs=["raw_file"])
def missing_file_leaves_nothing(trial: Trial) -> None:
    """Mapping a missing file without a size is refused, and does not create it."""
    path = trial.folder / "missing"
    expect_raises(lambda: trial.impl.SharedStorage.map_file(str(path), "uint8"), "the mapping to be refused")
    expect(not path.exists(), "no file after the refusal", "an empty one was left")
