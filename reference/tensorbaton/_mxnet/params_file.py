"""MXNet's `.params` files: a list of arrays, then a list of names. Little-endian, with no padding."""

import math
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._cuda import to_host
from .._errors import FormatError
from .atomic import FilePath, replacing

MAX_ARRAYS = 100_000
MAX_RANK = 32
MAX_DENSIFIED_BYTES = 2**31  # per file; the length of a file says nothing about this

_LIST_MAGIC = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE, _ROW_SPARSE, _CSR = range(3)  # also the number of index arrays that each has
_CPU = 1
_DTYPES = [np.dtype(f"<{code}") for code in "f4 f8 f2 u1 i4 i1 i8 b1 i2 u2 u4 u8".split()]  # noqa: SIM905
_BFLOAT16 = len(_DTYPES)


def load_params(path: FilePath) -> dict[Any, NDArray[Any]]:
    """Read the arrays of an MXNet `.params` file.

    Sparse arrays come back dense, and bfloat16 comes back as float32. Null arrays, which hold nothing, are
    left out.

    Args:
        path: The file, in any layout from V0 to V3.

    Returns:
        The arrays under their stored names, with any `arg:` or `aux:` prefix. If the file has no names, the
        keys are the positions 0, 1, 2 and so on.

    Raises:
        OSError: The file cannot be read.
        FormatError: The file is cut off, damaged, of another kind, or past a limit on size. The message
            gives the array and the offset.
    """
    with open(os.fspath(path), "rb") as file:
        return _Reader(file, path).contents()


def save_params(path: FilePath, arrays: Mapping[Any, ArrayLike] | Sequence[ArrayLike]) -> None:
    """Write arrays to an MXNet `.params` file. A reader sees the old file or the whole new one.

    The layout is V2. If any array is a scalar it is V3, which MXNet reads only in NumPy-shape mode.

    Args:
        path: The file to make or replace.
        arrays: A mapping from names to arrays. A list, or a mapping from 0, 1, 2 and so on, is saved without
            names.

    Raises:
        TypeError: `arrays` is neither a mapping nor a list, a name is not a string, or the format has no
            code for an array's dtype.
        ValueError: Something other than a regular file is at `path`.
        OSError: The folder does not exist, or the file cannot be written.
    """
    if isinstance(arrays, list | tuple):
        arrays = dict(enumerate(arrays))
    if not isinstance(arrays, Mapping):
        raise TypeError(f"arrays must be a mapping or a list, not {type(arrays).__name__}")
    names = [] if list(arrays) == list(range(len(arrays))) else [_encoded(name) for name in arrays]
    values = [_storable(name, array) for name, array in arrays.items()]
    # Only V3 has scalars. MXNet reads it in NumPy-shape mode alone, and there it reads nothing else.
    version = _V3 if any(array.ndim == 0 for array in values) else _V2
    with replacing(path) as file:
        file.write(struct.pack("<3Q", _LIST_MAGIC, 0, len(values)))
        for array in values:
            file.write(struct.pack(f"<I2i{array.ndim}q", version, _DENSE, array.ndim, *array.shape))
            file.write(struct.pack("<3i", _CPU, 0, _DTYPES.index(array.dtype)))
            file.write(np.ascontiguousarray(array).data)
        file.write(struct.pack("<Q", len(names)))
        for name in names:
            file.write(struct.pack("<Q", len(name)) + name)


def _encoded(name: object) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"an array's name is a string, not {name!r}")
    return name.encode()


def _storable(name: object, value: ArrayLike) -> NDArray[Any]:
    array = np.asarray(to_host(value, f"array {name!r}"))
    if array.dtype.kind not in "fiub" or (dtype := array.dtype.newbyteorder("<")) not in _DTYPES:
        raise TypeError(
            f"array {name!r} is {array.dtype}; a .params file holds {', '.join(map(str, _DTYPES))}"
        )
    return array.astype(dtype, copy=False)


class _Reader:
    def __init__(self, file: BinaryIO, path: FilePath) -> None:
        self._file, self._path = file, path
        self._length = os.fstat(file.fileno()).st_size
        self._part = "the header"
        self._offset = 0  # of the field read last
        self._densified = 0

    def contents(self) -> dict[Any, NDArray[Any]]:
        if self._number("<Q") != _LIST_MAGIC:
            raise self._error(f"not an MXNet .params file: it does not begin with {_LIST_MAGIC:#x}")
        self._number("<Q")  # reserved
        count = self._number("<Q")
        if count > MAX_ARRAYS:
            raise self._error(f"it claims {count} arrays, and the limit is {MAX_ARRAYS}")
        arrays = []
        for position in range(count):
            self._part = f"array {position} of {count}"
            arrays.append(self._array())
        names = self._names(count) or range(count)
        if (extra := self._length - self._file.tell()) > 0:
            self._offset = self._file.tell()
            raise self._error(f"{extra} bytes follow the end of the contents")
        return {name: array for name, array in zip(names, arrays, strict=True) if array is not None}

    def _names(self, arrays: int) -> list[str]:
        self._part = "the list of array names"
        count = self._number("<Q")
        if count not in (0, arrays):
            raise self._error(f"{count} names for {arrays} arrays")
        names: dict[str, None] = {}
        for position in range(count):
            self._part = f"the name of array {position} of {count}"
            try:
                name = self._bytes(self._number("<Q")).tobytes().decode()
            except UnicodeDecodeError:
                raise self._error("it is not UTF-8 text") from None
            if name in names:
                raise self._error(f"{name!r} is also the name of an earlier array")
            names[name] = None
        return list(names)

    def _array(self) -> NDArray[Any] | None:
        version = self._number("<I")
        storage = self._number("<i") if version in (_V2, _V3) else _DENSE
        if storage not in (_DENSE, _ROW_SPARSE, _CSR):
            raise self._error(f"unknown storage type {storage}")
        stored_shape = () if storage == _DENSE else self._shape()
        if version not in (_V1, _V2, _V3):
            shape = self._lengths(version, "<u4")  # the oldest layout has the rank in place of a version
        elif (rank := self._number("<i")) == -1:
            return None
        else:
            shape = self._lengths(rank, "<i8")
        if not shape and version != _V3:
            return None
        self._number("<q")  # the device it was saved from
        code = self._dtype_code()
        if storage == _DENSE:
            return self._values(code, shape)
        index_types = [(self._dtype_code(), self._shape()) for _ in range(storage)]
        # MXNet can write a stale number of stored rows, and itself goes by the length of the last indices.
        values = self._values(code, index_types[-1][1][:1] + stored_shape[1:])
        return self._dense(shape, values, [self._values(*index_type) for index_type in index_types])

    def _dense(
        self, shape: tuple[int, ...], values: NDArray[Any], indices: list[NDArray[Any]]
    ) -> NDArray[Any]:
        self._densified += math.prod(shape) * values.itemsize
        if self._densified > MAX_DENSIFIED_BYTES:
            raise self._error(f"sparse shape {shape} passes the limit of {MAX_DENSIFIED_BYTES} dense bytes")
        if not shape or any(index.ndim != 1 or index.dtype.kind != "i" for index in indices):
            raise self._error("the indices of a sparse array must be lists of integers")
        if len(indices) == _CSR and values.size:
            starts, columns = indices
            in_order = (starts[:-1] <= starts[1:]).all()
            if len(starts) != shape[0] + 1 or starts[0] != 0 or starts[-1] != len(columns) or not in_order:
                raise self._error("the row pointers of a sparse array do not match its rows and values")
            indices = [np.repeat(np.arange(shape[0]), np.diff(starts)), columns]
        dense = np.zeros(shape, values.dtype)
        if values.size:
            if len(indices) > len(shape) or values.shape != indices[0].shape + shape[len(indices) :]:
                raise self._error(f"stored values of shape {values.shape} do not fit sparse shape {shape}")
            if any(i.min() < 0 or i.max() >= length for i, length in zip(indices, shape, strict=False)):
                raise self._error(f"an index lies outside sparse shape {shape}")
            dense[tuple(indices)] = values
        return dense

    def _shape(self) -> tuple[int, ...]:
        return self._lengths(self._number("<i"), "<i8")

    def _lengths(self, rank: int, dtype: str) -> tuple[int, ...]:
        if not 0 <= rank <= MAX_RANK:
            raise self._error(f"{rank:#x} is neither a known layout nor a rank from 0 to {MAX_RANK}")
        shape = tuple(self._bytes(rank * np.dtype(dtype).itemsize).view(dtype).tolist())
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > 2**56:
            raise self._error(f"no array has shape {shape}")
        return shape

    def _dtype_code(self) -> int:
        code = self._number("<i")
        if not 0 <= code <= _BFLOAT16:
            raise self._error(f"unknown dtype code {code}")
        return code

    def _values(self, code: int, shape: tuple[int, ...]) -> NDArray[Any]:
        if code == _BFLOAT16:  # the upper half of a float32
            halves = self._bytes(math.prod(shape) * 2).view("<u2")
            return (halves.astype(np.uint32) << 16).view(np.float32).reshape(shape)
        return self._bytes(math.prod(shape) * _DTYPES[code].itemsize).view(_DTYPES[code]).reshape(shape)

    def _number(self, layout: str) -> int:
        return int(struct.unpack(layout, self._bytes(struct.calcsize(layout)).data)[0])

    def _bytes(self, count: int) -> NDArray[np.uint8]:
        """The only place that reads, so no size field is believed beyond the length of the file."""
        self._offset = self._file.tell()
        left = self._length - self._offset
        if count <= left:
            data = np.empty(count, np.uint8)
            left = self._file.readinto(data.data)  # type: ignore[attr-defined]
            if left == count:
                return data
        raise self._error(f"the file is cut off: {count} bytes are needed and {left} are left")

    def _error(self, problem: str) -> FormatError:
        return FormatError(f"{self._path}: {self._part}, at offset {self._offset}: {problem}")
