"""The `files` capability: memory and disk files, in binary and as text."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from .. import Trial, check, expect, expect_equal, shown
from ._steps import DTYPES, attempt, random_values

_TORCH7_DTYPES = ("uint8", "int8", "int16", "int32", "int64", "float32", "float64")


def _memory_files(trial: Trial) -> Iterator[tuple[Any, str]]:
    yield trial.impl.MemoryFile(binary=True), "a binary memory file"
    yield trial.impl.MemoryFile(), "a text memory file"


@check("storage.memory-file-is-exact", "safety", needs=["files"])
def memory_file_is_exact(trial: Trial) -> None:
    """Arrays read back from a memory file exactly and in order, however the reads are split."""
    for file, kind in _memory_files(trial):
        written = []
        for dtype in DTYPES:
            values = random_values(trial, (5, 8), dtype).T
            if dtype in _TORCH7_DTYPES or attempt(_writes, trial, values):
                file.write(values)
                written.append(values.ravel())
        file.seek(0)
        for values in written:
            parts = [file.read(values.dtype.name, count) for count in (1, 30, 9)]
            expect_equal(np.concatenate(parts), values, f"{values.dtype} from {kind}")


def _writes(trial: Trial, values: Any) -> bool:
    """Dtypes beyond Torch7's may be refused."""
    for file, _ in _memory_files(trial):
        file.write(values)
        file.seek(0)
        file.read(values.dtype.name, 1)
    return True


@check("storage.disk-file-is-exact", "safety", needs=["files"])
def disk_file_is_exact(trial: Trial) -> None:
    """What was written to a disk file reads back exactly once it is closed and opened again."""
    for binary in (True, False):
        path, arrays = (
            str(trial.folder / f"file {binary}"),
            [random_values(trial, 30_000, one) for one in _TORCH7_DTYPES],
        )
        with closing(trial.impl.DiskFile(path, "w", binary=binary)) as file:
            for values in arrays:
                file.write(values)
        with closing(trial.impl.DiskFile(path, "r", binary=binary)) as file:
            for values in arrays:
                found = file.read(values.dtype.name, values.size)
                expect_equal(found, values, f"{values.dtype} from a disk file with binary={binary}")


@check("storage.read-mode-changes-nothing", "safety", needs=["files"])
def read_mode_changes_nothing(trial: Trial) -> None:
    """A disk file that is opened for reading is never changed."""
    path = trial.folder / "file"
    path.write_bytes(b"12345678")
    with closing(trial.impl.DiskFile(str(path), "r", binary=True)) as file:
        attempt(file.write, np.zeros(2, "int32"))
    expect_equal(path.read_bytes(), b"12345678", "the file")


@check("storage.positions-count-bytes", "behaviour", needs=["files"])
def positions_count_bytes(trial: Trial) -> None:
    """`tell` and `seek` count bytes from 0."""
    file, values = trial.impl.MemoryFile(binary=True), random_values(trial, 5, "int32")
    expect_equal(file.tell(), 0, "the position in a new file")
    file.write(values)
    expect_equal(file.tell(), 20, "the position after five int32")
    file.seek(8)
    expect_equal(file.read("int32", 2), values[2:4], "the two elements at position 8")
    expect_equal(file.tell(), 16, "the position after them")


@check("storage.overwrite-spares-the-rest", "safety", needs=["files"])
def overwrite_spares_the_rest(trial: Trial) -> None:
    """Overwriting a value with one of the same length changes neither what follows nor what was read before."""
    for file, kind in _memory_files(trial):
        for value in (1, 22):
            file.write(np.array([value], "int32"))
        file.seek(0)
        earlier = file.read("int32", 2)
        file.seek(0)
        file.write(np.array([7], "int32"))
        file.seek(0)
        expect_equal(file.read("int32", 2), np.array([7, 22]), f"{kind} after its first value was replaced")
        expect_equal(earlier, np.array([1, 22]), "the array that was read before")


@check("storage.short-read-invents-nothing", "safety", needs=["files"])
def short_read_invents_nothing(trial: Trial) -> None:
    """Reading more elements than a file has is refused, or gives only those that it has."""
    for file, kind in _memory_files(trial):
        file.write(np.array([4, 5, 6], "int64"))
        file.seek(0)
        found = attempt(file.read, "int64", 5)
        safe = found is None or np.array_equal(found, [4, 5, 6])
        expect(safe, f"a refusal, or the three elements in {kind}", shown(found))


@check("storage.pointers-keep-all-bits", "safety", needs=["files"])
def pointers_keep_all_bits(trial: Trial) -> None:
    """Null and wide pointers read back exactly, between other values."""
    addresses = [0, 1, 0x7F12_3456_789A, 2**62 + 1]
    for file, kind in _memory_files(trial):
        for address in addresses:
            file.write_pointer(address)
            file.write(np.array([3], "int32"))
        file.seek(0)
        found = [(int(file.read_pointer()), int(file.read("int32", 1)[0])) for _ in addresses]
        expect_equal(found, [(address, 3) for address in addresses], f"the pointers in {kind}")
