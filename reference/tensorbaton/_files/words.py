"""Numbers and addresses as words of text that read back exactly."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Enough digits for every value to read back exactly, by item size.
_FLOAT_FORMATS = {2: "%.5g", 4: "%.9g", 8: "%.17g"}
_IMAGINARY_PART = re.compile(r"(?<=[^eE])(?=[+-][^j]*j$)")
_NULL = "(nil)"


def as_words(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "c":
        parts = zip(as_words(values.real), as_words(values.imag), strict=True)
        return [f"{real}{'' if imaginary[0] == '-' else '+'}{imaginary}j" for real, imaginary in parts]
    if values.dtype.kind != "f":
        return [str(int(value)) for value in values.tolist()]
    if layout := _FLOAT_FORMATS.get(values.itemsize):
        return [layout % value for value in values.tolist()]
    return [np.format_float_scientific(value) for value in values]


def parser(dtype: np.dtype[Any]) -> Callable[[str], Any]:
    if dtype.kind == "f":
        return lambda word: _finite_unless_spelled(dtype.type(word), word)
    if dtype.kind == "c":
        part_dtype = np.finfo(dtype).dtype
        parse_part = parser(part_dtype)

        def parse_complex(word: str) -> Any:
            word = word.removeprefix("(").removesuffix(")")
            parts = _IMAGINARY_PART.split(word, maxsplit=1)
            real, imaginary = parts if len(parts) == 2 else ("0", word) if word.endswith("j") else (word, "0")
            pair = np.array([parse_part(real), parse_part(imaginary.removesuffix("j"))], part_dtype)
            return pair.view(dtype.newbyteorder("="))[0]

        return parse_complex
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return lambda word: _within(int(word), lowest, highest)


def _finite_unless_spelled(value: Any, word: str) -> Any:
    if abs(value) == np.inf and "inf" not in word.lower():
        raise OverflowError(word)
    return value


def pointer_word(address: int) -> str:
    return hex(address % 2**64) if address else _NULL


def parse_pointer(word: str) -> int:
    if word != _NULL and not word.lower().startswith("0x"):
        raise ValueError(word)
    return 0 if word == _NULL else _within(int(word, 16), 0, 2**64 - 1)


def _within(value: int, lowest: int, highest: int) -> int:
    if not lowest <= value <= highest:  # NumPy 1 would wrap it round
        raise OverflowError(value)
    return value
