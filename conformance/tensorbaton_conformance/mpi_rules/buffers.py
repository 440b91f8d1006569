"""Reads mpi4py's ways to name a buffer, and samples a buffer's bytes."""

import functools
import zlib
from collections.abc import Iterable
from itertools import accumulate
from operator import index
from typing import Any, NamedTuple

from mpi4py import MPI

from .calls import KINDS_COMPARED, PICKLE, Data, Share

PICKLED = Data((PICKLE,), None, "a pickled object")
COPIED_WHOLE = 4 << 10  # bytes: copying and comparing so many takes under a microsecond
_DIGESTED_WHOLE = 2 << 10
_SAMPLES = 64
_MOST_LAYOUTS_KEPT = 4096
_ARRAY = "ndarray"  # NumPy is not imported here: a program may want to set its threads up first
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


class Layout(NamedTuple):
    data: Share
    """For a collective, what goes to or comes from each peer."""
    datatype: MPI.Datatype
    elements: int
    size: int
    dense: bool
    place: slice | None
    """The bytes that the call may touch, with any gaps of its datatype. `None` on a device, or if scattered."""


class Buffer:
    __slots__ = ("_array", "_memory", "layout")

    def __init__(self, layout: Layout, array: Any) -> None:
        self.layout, self._array = layout, array
        self._memory: Any = None

    def memory(self) -> Any:
        """Its `place`, as an `MPI.buffer`. It is empty where that cannot be read."""
        if self._memory is None:
            try:
                self._memory = MPI.buffer(self._array)[self.layout.place or slice(0)]
            except (TypeError, ValueError, BufferError):
                self._memory = MPI.buffer()
        return self._memory


_layouts: dict[Any, Layout] = {}
_elements: dict[tuple[int, int], Element] = {}


def forget_datatype(datatype: MPI.Datatype) -> None:
    """MPI will give its handle to another."""
    if datatype:
        _elements.pop((datatype.handle, datatype.size), None)
        _layouts.clear()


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


def _data(element: Element, count: int) -> Data:
    return Data(element.kinds, count * element.size, f"{count} x {element.label}")


def _open(array: Any, datatype: Any) -> tuple[int, bool, MPI.Datatype]:
    """An array's size in bytes, whether the host can read them, and their type."""
    readable = True
    try:
        view = memoryview(b"" if array is None else array)
        size, datatype = view.nbytes, view.format if datatype is None else datatype
    except (TypeError, ValueError):  # a tensor, or NumPy's dates, which have no format
        size, cuda = len(MPI.buffer(array)), getattr(array, "__cuda_array_interface__", None)
        readable = not cuda and (not hasattr(array, "__dlpack__") or array.__dlpack_device__()[0] == _CPU)
        if datatype is None:
            datatype = cuda["typestr"] if cuda else _CODES[str(array.dtype).split(".")[-1]]
    return size, readable, _named(datatype) if isinstance(datatype, str) else datatype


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


def read(given: Any, blocks: int = 1, varying: bool = False) -> Buffer | None:
    """`None` for what cannot be read: if it is wrong, mpi4py says so better. `varying` is for calls like `Gatherv`."""
    try:
        listed = type(given) in (list, tuple)
        array = given[0] if listed else given
        if type(array).__name__ != _ARRAY:
            return Buffer((_varying_layout if varying else _layout)(given, blocks), array)
        key = (
            type(array),
            array.dtype,
            array.nbytes,
            blocks,
            varying,
            listed and tuple(map(_frozen, given[1:])),
        )
        if (layout := _layouts.get(key)) is None:
            if len(_layouts) > _MOST_LAYOUTS_KEPT:
                _layouts.clear()
            layout = _layouts[key] = (_varying_layout if varying else _layout)(given, blocks)
        return Buffer(layout, array)
    except Exception:
        return None


def _frozen(part: Any) -> Any:
    kind = type(part)
    if kind is int or kind is str or part is None:
        return part
    if kind is list and (not part or type(part[0]) is int):
        return kind, *part
    if isinstance(part, MPI.Datatype):
        return kind, part.handle, part.size, part.extent
    if kind.__name__ == _ARRAY:
        return part.dtype, part.tobytes()
    return (kind, *map(_frozen, part)) if isinstance(part, Iterable) else index(part)


def _layout(given: Any, blocks: int) -> Layout:
    array, count, displacement, datatype = _parts(given, (list, tuple))
    size, readable, datatype = _open(array, datatype)
    element = _element(datatype)
    start = index(displacement) * element.extent if displacement else 0
    count = (size - start) // element.extent // blocks if count is None else index(count)
    end = start + count * blocks * element.extent
    place = slice(start, end) if readable and 0 <= start < end <= size else None
    elements = count * blocks
    return Layout(_data(element, count), datatype, elements, elements * element.size, element.dense, place)


def _varying_layout(given: Any, blocks: int) -> Layout:
    if isinstance(given, list | tuple) and _are_datatypes(given[-1]):
        counts = [1] * blocks if len(given) == 2 else given[1][0] if len(given) == 3 else given[1]
        pairs = zip(given[-1], counts, range(blocks), strict=True)
        shares = tuple([_data(_element(datatype), index(count)) for datatype, count, _ in pairs])
        return Layout(shares, MPI.BYTE, 0, 0, False, None)
    array, counts, displacements, datatype = _parts(given, tuple)
    size, _, datatype = _open(array, datatype)
    element = _element(datatype)
    if counts is None:
        each, more = divmod(size // element.extent, blocks)
        counts = [each + (peer < more) for peer in range(blocks)]
    counts = list(map(index, counts if isinstance(counts, Iterable) else [counts] * blocks))
    shares = tuple([_data(element, count) for count, _ in zip(counts, range(blocks), strict=True)])
    end_to_end = displacements is None or (
        isinstance(displacements, Iterable) and list(displacements) == [0, *accumulate(counts[:-1])]
    )
    whole = _layout([array, sum(counts), datatype], 1)
    return whole._replace(data=shares, place=whole.place if end_to_end else None)


def _are_datatypes(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], MPI.Datatype)


def sample(memory: Any, most: int) -> bytes:
    """All of it, or if that is more than `most` bytes, both ends and some between."""
    if (size := len(memory)) <= most:
        return memory.tobytes()  # type: ignore[no-any-return]
    view, step = memoryview(memory), size // _SAMPLES | 1  # odd, so that it meets each byte of an element
    return b"".join((view[:_SAMPLES], view[::step].tobytes(), view[-_SAMPLES:]))


def digest(buffer: Buffer | None, size: int | None = None) -> int | None:
    """Of the first `size` bytes. Sender and receiver get the same."""
    if buffer is None or not (buffer.layout.dense and (memory := buffer.memory())):
        return None
    return zlib.crc32(sample(memory if size is None else memory[:size], _DIGESTED_WHOLE))


class InFlight:
    """A buffer that MPI owns until a request completes."""

    __slots__ = ("_at_first", "_meanwhile", "_memory", "_most", "gapped", "receives")

    def __init__(self, buffer: Buffer, receives: bool, most: int) -> None:
        self.receives = receives
        self._memory, self._most = buffer.memory(), most
        self.gapped = None if buffer.layout.dense else buffer.layout.datatype.Dup()
        """A datatype whose gaps stay the program's. The program may free its own."""
        self._at_first = self._now()
        self._meanwhile: bytes | None = None

    def _now(self) -> bytes:
        if self.gapped is None:
            return sample(self._memory, self._most)
        packed = bytearray(self.gapped.Pack_size(len(self._memory) // self.gapped.extent, MPI.COMM_SELF))
        self.gapped.Pack(self._memory, packed, 0, MPI.COMM_SELF)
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

        first, meanwhile, last = (np.frombuffer(one, "B") for one in (self._at_first, self._meanwhile, now))
        return bool(((meanwhile != first) & (meanwhile != last)).any())
