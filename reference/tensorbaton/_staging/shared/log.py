"""Records that many processes append with no lock, and that all of them read in the same order.

The kernel orders the appends. A writer that is killed may leave part of a record, which readers pass over.
So that the log stays short, anyone may seal it with a record that names its successor. Whatever lands after the
first seal is void, and its writer appends it again. The sealer saves a snapshot, and removes the older files.
"""

import contextlib
import ctypes
import errno
import os
import struct
import zlib

from ..._errors import Closed

_HEADER = struct.Struct("<II")  # a record's length and checksum
_HEADER_BYTES, _MARKER_BYTES = _HEADER.size, 12
_SEAL = b"="  # no record starts like this
_READ_BYTES = 65536
_ROOM_STEP = 128 * 1024
_TRIES = 1000
_KEEP_SIZE = 1
_fallocate = ctypes.CDLL(None, use_errno=True).fallocate
_fallocate.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_long, ctypes.c_long)


class Log:
    """One file of the log, and how far this reader has come in it."""

    _descriptor = -1
    _close = staticmethod(os.close)  # late in an exit, the module's names may be gone

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = folder, name
        self.offset = self._room = 0
        self.successor: str | None = None  # once the seal has been read
        self._marker = bytes.fromhex(name.partition("-")[2])  # random, so no record's contents hold it
        self._descriptor = os.open(f"{folder}/{name}.log", os.O_RDWR | os.O_APPEND)

    def __del__(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            self._close(descriptor)

    @property
    def is_open(self) -> bool:
        """The collector may finalize it before the generator or object that still has a call to make."""
        return self._descriptor >= 0

    @classmethod
    def first(cls, folder: str, snapshot: bytes) -> "Log":
        log = cls(folder, _new_file(folder, 0))
        log.save_snapshot(snapshot)
        return log

    @classmethod
    def latest(cls, folder: str) -> tuple["Log", bytes]:
        """The newest file that has a snapshot, and that snapshot."""
        for _ in range(_TRIES):  # it may be replaced between the listing and the opening
            with contextlib.suppress(FileNotFoundError):
                names = [name for name in os.listdir(folder) if name.endswith(".snapshot")]
                newest = max(names, key=_generation, default="none")
                with open(f"{folder}/{newest}", "rb") as file:
                    return cls(folder, newest.removesuffix(".snapshot")), file.read()
        raise Closed(f"the files of the shared staging map in {folder} have been removed")

    def append(self, record: bytes) -> bytes:
        """Returns the form in which `read` knows it."""
        piece = _HEADER.pack(len(record), zlib.crc32(record)) + record
        if os.write(self._descriptor, self._marker + piece) < _MARKER_BYTES + len(piece):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self.folder)
        return piece

    def read(self, own: bytes | None = None) -> list[bytes]:
        """The records that are new, up to the end, the seal, or the reader's own record."""
        wanted = _READ_BYTES
        records: list[bytes] = []
        while len(data := os.pread(self._descriptor, wanted, self.offset)) == wanted:
            wanted *= 8
        pieces = data.split(self._marker)
        end = self.offset + len(pieces[0])
        for piece in pieces[1:]:
            end += _MARKER_BYTES + len(piece)
            if own and piece.startswith(own):  # part of another's marker may follow a record
                self.offset = end - len(piece) + len(own)
                return records
            if len(piece) > _HEADER_BYTES:
                length, checksum = _HEADER.unpack_from(piece)
                record = piece[_HEADER_BYTES : _HEADER_BYTES + length]
                if len(record) == length and zlib.crc32(record) == checksum:
                    self.offset = end - len(piece) + _HEADER_BYTES + length
                    if record.startswith(_SEAL):
                        self.successor = record[1:].decode()
                        return records
                    records.append(record)
        if own:
            raise RuntimeError(f"a record has vanished from the log in {self.folder}")
        return records

    def make_room(self, nbytes: int) -> None:
        """Set memory aside for that many more bytes of records, which can then be written when all else is full."""
        if self.offset + nbytes > self._room:
            start, end = max(self._room, self.offset), self.offset + nbytes + _ROOM_STEP
            if _fallocate(self._descriptor, _KEEP_SIZE, start, end - start) and (
                ctypes.get_errno() == errno.ENOSPC  # gVisor cannot set any aside, and goes without
            ):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self.folder)
            self._room = end

    def seal(self) -> str:
        """Propose a successor. Reading on shows whether another came first."""
        name = _new_file(self.folder, _generation(self.name) + 1)
        try:
            self.append(_SEAL + name.encode())
        except OSError:
            remove(f"{self.folder}/{name}.log")
            raise
        return name

    def give_up_room(self) -> None:
        """Once the seal has been read."""
        os.ftruncate(self._descriptor, self.offset)

    def save_snapshot(self, snapshot: bytes) -> None:
        """Of the moment at which this file begins."""
        path = f"{self.folder}/{self.name}"
        try:
            with open(f"{path}.draft", "wb") as file:
                file.write(snapshot)
            os.rename(f"{path}.draft", f"{path}.snapshot")
        except OSError:
            remove(f"{path}.draft")
            raise
        for name in os.listdir(self.folder):
            if name.endswith((".log", ".draft", ".snapshot")) and _generation(name) < _generation(self.name):
                remove(f"{self.folder}/{name}")


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _generation(name: str) -> int:
    return int(name.partition("-")[0])


def _new_file(folder: str, generation: int) -> str:
    name = f"{generation}-{os.urandom(_MARKER_BYTES).hex()}"
    os.close(os.open(f"{folder}/{name}.log", os.O_CREAT | os.O_EXCL, 0o600))
    return name
