"""Reads mpi4py's ways to name a buffer, and samples a buffer's bytes."""

import functools
import zlib
from collections.abc import Iterable
from itertools import accumulate
from operator import index
from typing import Any, NamedTuple

from mpi4py import MPI

from .calls import KINDS_COMPARED, PICKLE, Data

PICKLED = Data((PICKLE,), None, "a pickled object")
COPIED_WHOLE = 32 << 10  # bytes: copying and comparing so many takes a few microseconds
_DIGESTED_WHOLE = 2 << 10
_SAMPLES = 128
_CPU = 1  # DLPack's number for it
_NAMES = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
_CODES = {f"{name}{8 << n}": f"{kind}{1 << n}" for kind, name in _NAMES.items() for n in range(5)}


class Element(NamedTuple):
    """A datatype."""

    kinds: tuple[str, ...]
    size: int
    extent: int
    dense: bool
    label: str


class Buffer(NamedTuple):
    data: Data
    """For a collective, what goes to or comes from one peer."""
    memory: memoryview | None
    """The bytes that the call may touch, with any gaps of its datatype. `None` on a device."""
    elements: int
    datatype: MPI.Datatype
    dense: bool


_elements: dict[tuple[int, int], Element] = {}


def forget_datatype(datatype: MPI.Datatype) -> None:
    """MPI will give its handle to another."""
    if datatype:
        _elements.pop((datatype.handle, datatype.size), None)


def _element(datatype: MPI.Datatype) -> Element:
    key = datatype.handle, (size := datatype.size)
    if (element := _elements.get(key)) is None:
        kinds = _kinds(datatype)
        kinds = () if "" in kinds else kinds[:1] if len(set(kinds)) == 1 else kinds
        names = [_NAMES[one[0]] + str(8 * int(one[1:])) if one[0] in _NAMES else one for one in kinds]
        label = ", ".join(names[:4] + ["..."] * (len(names) > 4)).replace("b1", "bool").replace("S1", "char")
        if not datatype.is_predefined:
            label = f"datatype of {size} bytes ({label or 'raw'})"
        dense = datatype.Get_extent() == datatype.Get_true_extent() == (0, size)
        element = _elements[key] = Element(kinds, size, datatype.extent, dense, label or "byte")
    return element


def _kinds(datatype: MPI.Datatype) -> tuple[str, ...]:
    """The first basic types of its signature. An empty one stands for bytes of no known type."""
    if datatype.is_predefined:
        kind = "" if datatype in (MPI.BYTE, MPI.PACKED) else datatype.typestr
        return (kind if kind[1:] == str(datatype.size) and kind[0] != "V" else "",)
    base, _, fields = datatype.decode()
    if "datatypes" in fields:
        parts, repeats = fields["datatypes"], fields["blocklengths"]
    else:
        parts, repeats = [base], [datatype.size // max(1, base.size)]
    kinds: tuple[str, ...] = ()
    for part, times in zip(parts, repeats, strict=True):
        if part.size:
            kinds = (kinds + _kinds(part) * min(times, KINDS_COMPARED))[:KINDS_COMPARED]
        part.free()
    return kinds


@functools.cache
def _named(code: str) -> MPI.Datatype:
    return MPI.Datatype.fromcode(code.lstrip("@=<|"))


@functools.lru_cache(4096)
def _data(element: Element, count: int) -> Data:
    return Data(element.kinds, count * element.size, f"{count} x {element.label}")


def _as_bytes(array: Any) -> memoryview:
    raw: Any = MPI.buffer(array)
    return memoryview(raw)


def _open(array: Any, datatype: Any) -> tuple[memoryview | None, int, MPI.Datatype]:
    """An array's bytes, their number, and their type."""
    view: memoryview | None
    try:
        view = memoryview(b"" if array is None else array)
    except (TypeError, ValueError):  # a tensor, or NumPy's dates, which have no format
        view = _as_bytes(array)
        size, on_device = view.nbytes, hasattr(array, "__cuda_array_interface__")
        if on_device or (hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] != _CPU):
            view = None
        if datatype is None:
            datatype = array.__cuda_array_interface__["typestr"] if on_device else _CODES[str(array.dtype).split(".")[-1]]
    else:
        size, datatype = view.nbytes, view.format if datatype is None else datatype
        try:
            view = view.cast("B")
        except (TypeError, ValueError):  # Fortran's order, or a structure
            view = _as_bytes(view)
    return view, size, _named(datatype) if isinstance(datatype, str) else datatype


def _parts(given: Any, pairs: Any) -> tuple[Any, Any, Any, Any]:
    """The array, count, displacement and datatype. A count and a displacement may come as one of `pairs`."""
    if not isinstance(given, list | tuple):
        return given, None, None, None
    if len(given) == 4:
        return given[0], given[1], given[2], given[3]
    array, count, datatype = given if len(given) == 3 else (*given, None)
    if isinstance(count, MPI.Datatype | str):
        return array, None, None, count
    return (
        (array, count[0], count[1], datatype) if isinstance(count, pairs) else (array, count, None, datatype)
    )


def read(given: Any, blocks: int = 1) -> Buffer | None:
    """`None` for what cannot be read. If it is wrong, mpi4py says so better."""
    try:
        array, count, displacement, datatype = _parts(given, (list, tuple))
        memory, size, datatype = _open(array, datatype)
        element = _element(datatype)
        start = index(displacement) * element.extent if displacement else 0
        count = (size - start) // element.extent // blocks if count is None else index(count)
        end = start + count * blocks * element.extent
        if memory is not None and (start or end != size):
            memory = memory[start:end] if 0 <= start <= end <= size else None
        return Buffer(_data(element, count), memory, count, datatype, element.dense)
    except Exception:
        return None


def read_varying(given: Any, blocks: int) -> tuple[tuple[Data, ...] | None, Buffer | None]:
    """For calls like `Gatherv` and `Alltoallw`: each peer's data, and the buffer if they lie end to end in it."""
    try:
        if isinstance(given, list | tuple) and _are_datatypes(given[-1]):
            counts = [1] * blocks if len(given) == 2 else given[1][0] if len(given) == 3 else given[1]
            pairs = zip(given[-1], counts, strict=True)
            return tuple([_data(_element(datatype), index(count)) for datatype, count in pairs]), None
        array, counts, displacements, datatype = _parts(given, tuple)
        _, size, datatype = _open(array, datatype)
        element = _element(datatype)
        if counts is None:
            each, more = divmod(size // element.extent, blocks)
            counts = [each + (peer < more) for peer in range(blocks)]
        counts = list(map(index, counts if isinstance(counts, Iterable) else [counts] * blocks))
        packed = displacements is None or (
            isinstance(displacements, Iterable) and list(displacements) == [0, *accumulate(counts[:-1])]
        )
        shares = tuple([_data(element, count) for count in counts])
        whole = read([array, sum(counts), datatype]) if packed else None
        return (shares, whole) if len(shares) == blocks else (None, None)
    except Exception:
        return None, None


def _are_datatypes(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], MPI.Datatype)


def sample(memory: memoryview, most: int) -> bytes:
    """All of it, or if that is more than `most` bytes, both ends and some between."""
    if len(memory) <= most:
        return memory.tobytes()
    step = len(memory) // _SAMPLES | 1  # odd, so that it meets each byte of an element
    return b"".join((memory[:_SAMPLES], memory[::step].tobytes(), memory[-_SAMPLES:]))


def digest(buffer: Buffer | None, size: int | None = None) -> int | None:
    """Of the first `size` bytes. Sender and receiver get the same."""
    if buffer is None or buffer.memory is None or not buffer.dense:
        return None
    return zlib.crc32(sample(buffer.memory[:size], _DIGESTED_WHOLE))


class InFlight:
    """A buffer that MPI owns until a request completes."""

    def __init__(self, buffer: Buffer, receives: bool, most: int) -> None:
        assert buffer.memory is not None
        self.receives = receives
        self._memory, self._most = buffer.memory, most
        # The gaps of a datatype are the program's. It may free the datatype, so this is a copy.
        self._gapped = None if buffer.dense else buffer.datatype.Dup()
        self._at_first = self._now()
        self._meanwhile: bytes | None = None

    def _now(self) -> bytes:
        if self._gapped is None:
            return sample(self._memory, self._most)
        count = len(self._memory) // self._gapped.extent
        packed = bytearray(self._gapped.Pack_size(count, MPI.COMM_SELF))
        self._gapped.Pack(self._memory, packed, 0, MPI.COMM_SELF)
        return bytes(packed)

    def look(self) -> None:
        """Before a call that may complete a receive."""
        if self._meanwhile is None and (now := self._now()) != self._at_first:
            self._meanwhile = now

    def was_written(self) -> bool:
        """By the program, as far as can be told now that the request is complete."""
        if not self.receives:
            return self._now() != self._at_first
        if self._meanwhile is None or self._meanwhile == (now := self._now()):
            return False
        # MPI writes only what arrives, so a byte that was neither that nor the old one is the program's.
        import numpy as np

        first, meanwhile, last = (
            np.frombuffer(one, np.uint8) for one in (self._at_first, self._meanwhile, now)
        )
        return bool(((meanwhile != first) & (meanwhile != last)).any())

    def close(self) -> None:
        if self._gapped is not None:
            self._gapped.free()
