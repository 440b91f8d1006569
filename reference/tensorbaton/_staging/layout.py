"""What an entry is made of, and the checks on every argument. Nothing here takes a lock."""

import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._cuda import to_host

Array: TypeAlias = NDArray[Any]
Parts: TypeAlias = list[Array | None]  # one place per component; None where it is absent
Shape: TypeAlias = Sequence[int | None] | None
Indices: TypeAlias = Iterable[int | str] | None
Shapes: TypeAlias = Iterable[Sequence[int] | int] | Mapping[str, Sequence[int] | int] | None
Values: TypeAlias = Sequence[Any] | Mapping[str, Any]

# The Python numbers that each kind of dtype takes without dropping a fraction or an imaginary part.
_INTEGERS = (numbers.Integral, np.bool_)
_NUMBERS_FOR = dict.fromkeys("biu", _INTEGERS) | {
    "f": (numbers.Real, np.bool_),
    "c": (numbers.Complex, np.bool_),
}


class Layout:
    """The components of a map's entries. `owner` opens every error message."""

    def __init__(
        self,
        owner: str,
        dtypes: Iterable[DTypeLike],
        shapes: Iterable[Shape] | None,
        names: Iterable[str] | None,
    ) -> None:
        self.owner = owner
        self.dtypes = tuple(self._dtype(dtype) for dtype in self._listed(dtypes, "dtypes"))
        if not self.dtypes:
            raise ValueError(f"{owner}: an entry needs at least one dtype")
        self.everything = tuple(range(len(self.dtypes)))
        shapes = [None] * len(self.dtypes) if shapes is None else self._one_each(shapes, "shapes")
        self.shapes = tuple(self._shape(shape) for shape in shapes)
        self._last_fit: list[object] = [None] * len(self.dtypes)  # a shape that needs no further look
        self.names = None if names is None else tuple(self._one_each(names, "names"))
        if not all(isinstance(name, str) for name in self.names or ()):
            raise TypeError(f"{owner}: names must be strings, not {self.names!r}")
        self._position_of = {name: position for position, name in enumerate(self.names or ())}
        if len(self._position_of) != len(self.names or ()):
            raise ValueError(f"{owner}: names must differ from each other, unlike {self.names!r}")

    def label(self, position: int) -> str:
        return f"component {self.names[position] if self.names else position!r}"

    def count(self, value: Any, what: str) -> int:
        number = self._integer(value, what)
        if number < 0:
            raise ValueError(f"{self.owner}: {what} must be 0 or more, not {number}")
        return number

    def key(self, key: Any) -> int:
        number = key if type(key) is int else self._integer(key, "a key")
        if not -(2**63) <= number < 2**63:
            raise ValueError(f"{self.owner}: key {number} does not fit in a signed 64-bit integer")
        return number

    def positions(self, indices: Indices) -> tuple[int, ...]:
        if indices is None:
            return self.everything
        positions = tuple(self._position(index) for index in self._listed(indices, "indices"))
        if not positions or len(set(positions)) != len(positions):
            raise ValueError(f"{self.owner}: indices must name components once each, unlike {indices!r}")
        return positions

    wanted = positions  # by a get or peek

    def parts(self, values: Values, indices: Indices, copy: bool) -> tuple[Parts, int, bool]:
        """The checked arrays of a put, their size in bytes, and whether they make a whole entry."""
        if type(values) is dict and indices is None and tuple(values) == self.names:
            positions, values = self.everything, list(values.values())
        elif type(values) is list or isinstance(values, list | tuple):
            positions = self.everything if indices is None else self.positions(indices)
        else:
            positions, values = self._by_name(values, indices)
        if len(values) != len(positions):
            raise ValueError(f"{self.owner}: got {len(values)} values for {len(positions)} components")
        parts: Parts = [None] * len(self.dtypes)
        nbytes = 0
        for place, position in enumerate(positions):
            parts[position] = array = self._array(values[place], position, copy)
            nbytes += array.nbytes
        return parts, nbytes, len(positions) == len(parts)

    def blanks(self, shapes: Shapes, indices: Indices) -> dict[int, tuple[int, ...]]:
        """By position, the shapes of the arrays that `putting` hands out."""
        if shapes is None:
            positions = self.positions(indices)
            listed = [self.shapes[position] for position in positions]
        elif isinstance(shapes, Mapping):
            positions, listed = self._by_name(shapes, indices)
        else:
            positions, listed = self.positions(indices), self._listed(shapes, "shapes")
        if len(listed) != len(positions):
            raise ValueError(f"{self.owner}: got {len(listed)} shapes for {len(positions)} components")
        blanks: dict[int, Any] = {}
        for position, given in zip(positions, listed, strict=True):
            blanks[position] = shape = self._shape([given] if isinstance(given, _INTEGERS) else given)
            if shape is None or None in shape:
                raise ValueError(
                    f"{self.owner}: putting needs every length of {self.label(position)}, not {shape}"
                )
            self._require_shape(position, blanks[position])
        return blanks

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return np.empty(shape, dtype)

    def result(self, positions: Iterable[int], arrays: list[Array]) -> Any:
        if self.names is None:
            return arrays
        named = {}
        for place, position in enumerate(positions):  # in half the time of a comprehension over `zip`
            named[self.names[position]] = arrays[place]
        return named

    landed = result  # for the caller of a get or peek, from what the state held

    def _by_name(self, values: object, indices: Indices) -> tuple[tuple[int, ...], list[Any]]:
        if not isinstance(values, Mapping) or self.names is None:
            wanted = "a dict of arrays by name" if self.names else "a list with one array per component"
            raise TypeError(f"{self.owner}: values must be {wanted}, not {type(values).__name__}")
        positions = self.positions(list(values))
        if indices is not None and set(self.positions(indices)) != set(positions):
            raise ValueError(f"{self.owner}: indices {indices!r} differ from the names {list(values)!r}")
        return positions, list(values.values())

    def _array(self, value: Any, position: int, copy: bool) -> Array:
        if type(value) is np.ndarray:
            array = value
        elif hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
            array = self._adopted(value)
        else:
            array, copy = self._converted(value, position), False
        dtype, shape = self.dtypes[position], self.shapes[position]
        if array.dtype is not dtype and array.dtype != dtype:
            raise ValueError(f"{self.owner}: {self.label(position)} has dtype {dtype}, not {array.dtype}")
        if shape is not None and (actual := array.shape) != self._last_fit[position]:
            self._require_shape(position, actual)
            self._last_fit[position] = actual
        return array.copy() if copy else array

    def _require_shape(self, position: int, actual: tuple[int, ...]) -> None:
        if (declared := self.shapes[position]) is not None and not _matches(declared, actual):
            raise ValueError(f"{self.owner}: {self.label(position)} has shape {declared}, not {actual}")

    def _adopted(self, value: Any) -> Any:
        return np.asarray(to_host(value, self.owner))

    def _converted(self, value: object, position: int) -> Array:
        dtype = self.dtypes[position]
        if type(value) is int and dtype == np.int64 and -(2**63) <= value < 2**63:
            return np.array(value, dtype)
        # As objects, the numbers keep their exact values: NumPy's own choice of dtype can round them.
        items = np.array(value, dtype=object)
        flat = items.ravel().tolist()
        refusal = f"{self.owner}: {self.label(position)} cannot hold"
        for kind in set(map(type, flat)):
            if issubclass(kind, list | tuple):
                raise ValueError(f"{refusal} rows of unequal length")
            if not issubclass(kind, _NUMBERS_FOR.get(dtype.kind, ())):
                raise ValueError(f"{refusal} a {kind.__name__}: its dtype is {dtype}")
        try:
            return _cast(items, dtype)
        except OverflowError:
            raise ValueError(f"{refusal} a number that overflows {dtype}") from None

    def _position(self, index: Any) -> int:
        if isinstance(index, str):
            if index not in self._position_of:
                raise ValueError(f"{self.owner}: no component is named {index!r}; names are {self.names}")
            return self._position_of[index]
        position = self._integer(index, "an index that is not a name")
        if not 0 <= position < len(self.dtypes):
            raise ValueError(f"{self.owner}: index {position} is not in 0..{len(self.dtypes) - 1}")
        return position

    def _integer(self, value: Any, what: str) -> int:
        if not isinstance(value, bool | np.bool_):
            try:
                return operator.index(value)
            except TypeError:
                pass
        raise TypeError(f"{self.owner}: {what} must be an integer, not {value!r}")

    def _listed(self, items: Any, what: str) -> list[Any]:
        if isinstance(items, str | bytes | Mapping | set | frozenset) or not isinstance(items, Iterable):
            raise TypeError(f"{self.owner}: {what} must be a list, not {items!r}")
        return list(items)

    def _one_each(self, items: Any, what: str) -> list[Any]:
        listed = self._listed(items, what)
        if len(listed) != len(self.dtypes):
            raise ValueError(f"{self.owner}: got {len(listed)} {what} for {len(self.dtypes)} dtypes")
        return listed

    def _dtype(self, name: Any) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(name)
        if name is None or dtype.hasobject or not dtype.itemsize or dtype.shape:
            raise ValueError(f"{self.owner}: a component needs a dtype of fixed size, not {name!r}")
        return dtype

    def _shape(self, shape: Any) -> tuple[int | None, ...] | None:
        if shape is None:
            return None
        lengths = self._listed(shape, "each shape")
        return tuple(None if length is None else self.count(length, "a length") for length in lengths)


def _matches(declared: tuple[int | None, ...], actual: tuple[int, ...]) -> bool:
    if len(declared) != len(actual):
        return False
    for axis, wanted in enumerate(declared):  # noqa: SIM110 - a generator would double the cost of a put's checks
        if wanted is not None and wanted != actual[axis]:
            return False
    return True


def _cast(items: Array, dtype: np.dtype[Any]) -> Array:
    """Raises OverflowError where NumPy would wrap around or give infinity."""
    if dtype.kind in "fc":
        wide = items.astype(np.result_type(dtype, np.float64))
        with np.errstate(over="ignore"):
            array = wide.astype(dtype)
        if np.any(np.isfinite(wide) & ~np.isfinite(array)):
            raise OverflowError
        return array
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not all(least <= int(item) <= most for item in items.flat):
        raise OverflowError
    return items.astype(dtype)
