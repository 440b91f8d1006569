"""Shared storage: an array under a name, which any process can map."""

from typing import Any, Protocol, Self

from numpy.typing import NDArray

from ._contract import Contract, Usage

Shape = int | tuple[int, ...]


class SharedStorage(Protocol):
    """The core. The name lasts at least until its creator closes or drops it."""

    @classmethod
    def create(cls, shape: Shape, dtype: str = "float32", name: str | None = None) -> Self:
        """Zeroed. `FileExistsError` if the name is taken."""

    @classmethod
    def attach(cls, name: str, dtype: str) -> Self:
        """Flat. `FileNotFoundError` if there is no such name."""

    @property
    def name(self) -> str: ...

    @property
    def array(self) -> NDArray[Any]:
        """The memory itself, which stays valid for as long as the array is referred to."""

    def close(self) -> None: ...


class RawFile(SharedStorage, Protocol):
    """`raw_file`"""

    @property
    def path(self) -> str: ...

    @classmethod
    def map_file(cls, path: str, dtype: str, size: int | None = None, shared: bool = True) -> Self:
        """`size` counts elements and grows the file; without `shared`, copy-on-write."""


class Views(SharedStorage, Protocol):
    """`views`"""

    def view(self, shape: Shape, offset: int = 0, strides: tuple[int, ...] | None = None) -> NDArray[Any]:
        """`offset` and `strides` count elements."""


class File(Protocol):
    """`files`: what `MemoryFile(binary=False)` and `DiskFile(path, mode="r", binary=False)` make."""

    def write(self, array: NDArray[Any]) -> object: ...
    def read(self, dtype: str, count: int) -> NDArray[Any]: ...
    def write_pointer(self, address: int) -> object: ...
    def read_pointer(self) -> int: ...
    def seek(self, position: int) -> object: ...
    def tell(self) -> int: ...
    def close(self) -> None: ...


CONTRACT = Contract(
    name="storage",
    offered_by=["SharedStorage"],
    parts={"from_array": "SharedStorage.from_array"},
    capabilities={
        "raw_file": "path is a file of the raw elements, and map_file maps any such file",
        "files": "MemoryFile, DiskFile and pointer",
        "views": "view(shape, offset, strides)",
        "transfer": "a storage travels through multiprocessing by reference, and outlives its sender",
        "auto_remove": "the name lasts while any handle or view does, and no longer",
        "sweep": "sweep() removes what killed holders left",
        "self_cleaning": "what killed holders left goes by itself, at the latest on another process's create",
        "atomic": "an attach that races a create gets all of it or FileNotFoundError",
        "private": "only its owner may open a storage's file",
        "descriptor_free": "holding a storage costs no file descriptor",
    },
    usages=[
        Usage("SharedStorage.create", "shape"),
        Usage("SharedStorage.create", "shape, dtype, name="),
        Usage("SharedStorage.attach", "name, dtype"),
        Usage("SharedStorage.close"),
        Usage("SharedStorage.from_array", "array, name=", needs="from_array"),
        Usage("SharedStorage.map_file", "path, dtype, size=, shared=", needs="raw_file"),
        Usage("SharedStorage.view", "shape, offset=, strides=", needs="views"),
        Usage("MemoryFile", "binary=", needs="files"),
        Usage("DiskFile", "path, mode, binary=", needs="files"),
        Usage("pointer", "obj", needs="files"),
        Usage("sweep", needs="sweep"),
    ],
)
