"""The files themselves: positions, modes, and reads that succeed whole or move nothing."""

import codecs
import contextlib
import io
import operator
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._cuda import to_host
from .._errors import Closed, FormatError
from .words import as_words, parse_pointer, parser, pointer_word

_MODES = {"r": os.O_RDONLY, "w": os.O_WRONLY | os.O_CREAT | os.O_TRUNC, "rw": os.O_RDWR | os.O_CREAT}
_LONGEST_WORD = 4096
_BATCH = 65536  # elements converted to or from text at a time
_WORD = re.compile(rb"(\S+)(?:\r\n|\s)?")


def pointer(obj: object) -> int:
    """The address of the object `obj` itself, not of its data, for `write_pointer`."""
    return id(obj)


class _File:
    """For one thread at a time. A read that fails leaves the position where it was."""

    def __init__(self, stream: io.FileIO | io.BytesIO, label: str, binary: bool) -> None:
        self._stream, self._label, self.binary = stream, label, binary

    def write(self, array: ArrayLike) -> None:
        """Write the elements of `array` in row-major order.

        Text gets spaces between them, a newline after them, and enough digits to read them back exactly.
        """
        values = np.asarray(to_host(array, self._label))
        _numeric(values.dtype)
        self._require("writing")
        values = values.ravel()
        if self.binary:
            self._write(values.view(np.uint8).data)
            return
        for start in range(0, values.size, _BATCH):
            ending = " " if start + _BATCH < values.size else "\n"
            self._write((" ".join(as_words(values[start : start + _BATCH])) + ending).encode())

    def read(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        """Read the next `count` elements of `dtype`, as a new flat array.

        Raises:
            FormatError: There are too few, or a word is not of that dtype. The position is then unchanged.
        """
        dtype, count = _numeric(np.dtype(dtype)), operator.index(count)
        if count < 0:
            raise ValueError(f"cannot read {count} elements")
        with self._reading(count * (dtype.itemsize if self.binary else 1), f"{count} elements of {dtype}"):
            values = np.empty(count, dtype)
            if self.binary:
                rest = values.view(np.uint8).data
                while rest:
                    if not (received := self._stream.readinto(rest)):
                        raise FormatError(f"{self._label} was cut off while it was being read")
                    rest = rest[received:]
            else:
                self._parse_into(values, parser(dtype), str(dtype))
        return values

    def write_pointer(self, address: int) -> None:
        """Write `address`, as a signed 64-bit integer or as text such as `0x7f12345678`. In text, 0 is `(nil)`."""
        address = operator.index(address)
        if not -(2**63) <= address < 2**63:
            raise ValueError(f"a pointer is a signed 64-bit integer, which {address} is not")
        if self.binary:
            self.write(np.int64(address))
        else:
            self._require("writing")
            self._write(f"{pointer_word(address)}\n".encode())

    def read_pointer(self) -> int:
        """Read an address that `write_pointer` wrote. Raises `FormatError` if there is none."""
        if self.binary:
            return int(self.read(np.int64, 1)[0])
        address = np.empty(1, np.uint64)
        with self._reading(1, "a pointer"):
            self._parse_into(address, parse_pointer, "a pointer")
        return int(address.view(np.int64)[0])

    def seek(self, position: int) -> None:
        """Go to `position`, which counts bytes from 0 and may not lie past the end."""
        self._require()
        if not 0 <= operator.index(position) <= (length := self._length()):
            raise ValueError(f"position {position} is outside {self._label}, which has {length} bytes")
        self._stream.seek(position)

    def tell(self) -> int:
        """The position, in bytes from 0."""
        self._require()
        return self._stream.tell()

    def close(self) -> None:
        """Close the file. Later calls raise `Closed`."""
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require(self, use: str | None = None) -> None:
        if self._stream.closed:
            raise Closed(f"{self._label} is closed")
        if use and not (self._stream.readable() if use == "reading" else self._stream.writable()):
            raise io.UnsupportedOperation(f"{self._label} is not open for {use}; mode 'rw' allows both")

    def _length(self) -> int:
        position = self._stream.tell()
        length = self._stream.seek(0, os.SEEK_END)
        self._stream.seek(position)
        return length

    def _write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._stream.write(rest) :]

    @contextlib.contextmanager
    def _reading(self, fewest_bytes: int, what: str) -> Iterator[None]:
        self._require("reading")
        start = self._stream.tell()
        if fewest_bytes > (left := max(0, self._length() - start)):
            raise FormatError(f"{self._label} has {left} bytes after position {start}, too few for {what}")
        try:
            yield
        except BaseException:
            self._stream.seek(start)
            raise

    def _parse_into(self, values: NDArray[Any], parse: Callable[[str], Any], what: str) -> None:
        if self._stream.tell() == 0 and self._stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            self._stream.seek(0)
        done = 0
        with np.errstate(over="ignore"):
            for position, word in self._words(values.size):
                try:
                    values[done] = parse(word.decode())
                except (ValueError, ArithmeticError):
                    message = f"{self._label} has {word[:40]!r} at position {position}, which is not {what}"
                    raise FormatError(message) from None
                done += 1
        if done < values.size:
            raise FormatError(f"{self._label} ends after {done} of the {values.size} values asked for")

    def _words(self, count: int) -> Iterator[tuple[int, bytes]]:
        """Up to `count` words with their positions. The stream is left after the last one's separator."""
        while count:
            start, size = self._stream.tell(), _LONGEST_WORD + 16 * min(count, _BATCH)
            block = self._stream.read(size)
            more, used = len(block) == size, len(block)
            for match in _WORD.finditer(block):
                if len(match[1]) > _LONGEST_WORD:
                    raise FormatError(
                        f"{self._label} has a word of over {_LONGEST_WORD} bytes at position "
                        f"{start + match.start()}; is it a binary file?"
                    )
                if more and match.end() == size:  # it may go on in the next block
                    used = match.start()
                    break
                yield start + match.start(), match[1]
                count -= 1
                if not count:
                    used = match.end()
                    break
            self._stream.seek(start + used)
            if not more:
                return


class MemoryFile(_File):
    """A file in memory that holds numbers, booleans and addresses in the formats of Torch7's files.

    Args:
        binary: Whether it holds raw elements. Otherwise it holds text, in which any white space separates words of up
            to 4,096 bytes, and a UTF-8 byte order mark is skipped. Unlike in Torch7, 8-bit integers are numbers in
            text too.
    """

    def __init__(self, binary: bool = False) -> None:
        super().__init__(io.BytesIO(), "the memory file", binary)


class DiskFile(_File):
    """A file on disk, with the methods of `MemoryFile`. Nothing is buffered, so it agrees with any mapping of the
    file.

    Args:
        path: The file.
        mode: "r" reads. "w" empties the file and writes. "rw" does both, and keeps the file or creates it.
        binary: Whether it holds raw elements, and not text.

    Raises:
        OSError: The file cannot be opened.
    """

    def __init__(self, path: str | os.PathLike[str], mode: str = "r", binary: bool = False) -> None:
        if mode not in _MODES:
            raise ValueError(f"a disk file's mode is 'r', 'w' or 'rw', not {mode!r}")
        self.path = os.fsdecode(path)
        stream = io.FileIO(
            self.path, mode.replace("rw", "r+"), opener=lambda name, _: os.open(name, _MODES[mode], 0o600)
        )
        super().__init__(stream, repr(self.path), binary)


def _numeric(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "biufc":
        raise TypeError(f"a file holds numbers and booleans, not dtype {dtype}")
    return dtype
