"""Torch7's test_sharedmem.lua, with its sizes: 10,000 to 20,000 elements under a chosen name."""

import numbers
import os
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Trial, check, expect, expect_equal, shown
from ._steps import expect_gone, filled, random_values


def _values(trial: Trial, dtype: str) -> NDArray[Any]:
    return random_values(trial, int(trial.rng.integers(10_000, 20_001)), dtype)


@check(
    "storage.file-comes-and-goes",
    "upstream",
    needs=["raw_file", "auto_remove"],
    upstream="Torch7 createSharedMemFile",
)
def file_comes_and_goes(trial: Trial) -> None:
    """A storage's file exists while the storage does, and is gone once it has been collected."""
    storage = filled(trial, _values(trial, "float32"))
    name, path = storage.name, storage.path
    expect(os.path.isfile(path), f"a file at {path}", "there was none")
    del storage
    expect_gone(trial, name, "once the storage is collected")
    expect(not os.path.exists(path), "no file once the storage is collected", f"{path} was still there")


@check("storage.file-holds-the-elements", "upstream", needs=["raw_file"], upstream="Torch7 checkContents")
def file_holds_the_elements(trial: Trial) -> None:
    """A storage's file holds its raw elements and nothing else."""
    values = _values(trial, "float32")
    with closing(filled(trial, values)) as storage:
        expect_equal(np.fromfile(storage.path, "float32"), values, "the whole file")
        if trial.claims("files"):
            with closing(trial.impl.DiskFile(str(storage.path), "r", binary=True)) as file:
                expect_equal(file.read("float32", values.size), values, "the file, read as a DiskFile")


@check("storage.mapped-file-aliases-storage", "upstream", needs=["raw_file"], upstream="Torch7 testSharing")
def mapped_file_aliases_storage(trial: Trial) -> None:
    """A storage and a plain mapping of its file see each other's writes."""
    values = _values(trial, "float64")
    storage = filled(trial, values)
    mapped = trial.impl.SharedStorage.map_file(str(storage.path), "float64", size=values.size)
    expect_equal(mapped.array, values, "the mapping's first contents")
    for writer, reader, what in ((storage, mapped, "the mapping"), (mapped, storage, "the storage")):
        writer.array[...] = values = random_values(trial, values.size, "float64")
        expect_equal(reader.array, values, f"{what}, after a write to the other")


@check("storage.pointer-reads-back", "upstream", needs=["files"], upstream="Torch7 readWritePointer")
def pointer_reads_back(trial: Trial) -> None:
    """An object's address is an integer that reads back from a memory file, in binary and as text."""
    tensor = random_values(trial, (2, 3))
    address = trial.impl.pointer(tensor)
    expect(isinstance(address, numbers.Integral), "pointer() to give an integer", shown(address))
    for binary in (True, False):
        file = trial.impl.MemoryFile(binary=binary)
        file.write_pointer(address)
        file.seek(0)
        expect_equal(file.read_pointer(), address, f"the pointer read back with binary={binary}")
