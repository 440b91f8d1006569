"""PyTorch's two kinds of named storage.

With a name, it is `UntypedStorage.from_file` in the shared-memory folder, which the creator unlinks on close.
Without, it is the counted storage of the `file_system` sharing strategy, which PyTorch names and removes.
"""

import contextlib
import functools
import math
import os
from typing import Any, Self

import torch
from numpy.typing import NDArray

_COUNTED_PREFIX = "torch_"
_COUNTED_HEADER_BYTES = 64


@functools.cache
def _manager() -> Any:
    """The address of this process's torch_shm_manager, which attaching needs and only a storage tells."""
    return torch.UntypedStorage._new_using_filename_cpu(1)._share_filename_cpu_()[0]


def _path_of(name: str) -> str:
    if "/" in name:
        raise ValueError(f"{name!r} is a path, not a name")
    return f"/dev/shm/{name}"


def _tensor(storage: Any, dtype: str) -> Any:
    return torch.empty(0, dtype=getattr(torch, dtype)).set_(storage)


class SharedStorage:
    def __init__(self, path: str, tensor: Any, creator: int | None = None) -> None:
        self.name, self.path, self._tensor, self._creator = os.path.basename(path), path, tensor, creator

    @classmethod
    def create(cls, shape: int | tuple[int, ...], dtype: str = "float32", name: str | None = None) -> Self:
        nbytes = math.prod(torch.empty(shape, device="meta").shape) * getattr(torch, dtype).itemsize
        if name is None:
            storage = torch.UntypedStorage._new_using_filename_cpu(nbytes)
            path, creator = "/dev/shm" + storage._share_filename_cpu_()[1].decode(), None
        else:
            path, creator = _path_of(name), os.getpid()
            storage = torch.UntypedStorage.from_file(path, True, nbytes)
        return cls(path, _tensor(storage, dtype).view(shape), creator)

    @classmethod
    def attach(cls, name: str, dtype: str) -> Self:
        path = _path_of(name)
        if not name.startswith(_COUNTED_PREFIX):
            return cls.map_file(path, dtype)
        nbytes = os.path.getsize(path) - _COUNTED_HEADER_BYTES
        storage = torch.UntypedStorage._new_shared_filename_cpu(_manager(), f"/{name}".encode(), nbytes)
        return cls(path, _tensor(storage, dtype))

    @classmethod
    def map_file(cls, path: str, dtype: str, size: int | None = None, shared: bool = True) -> Self:
        nbytes = os.path.getsize(path) if size is None else size * getattr(torch, dtype).itemsize
        return cls(path, _tensor(torch.UntypedStorage.from_file(path, shared, nbytes), dtype))

    @property
    def array(self) -> NDArray[Any]:
        array: NDArray[Any] = self._tensor.numpy()
        return array

    def view(self, shape: tuple[int, ...], offset: int = 0, strides: tuple[int, ...] | None = None) -> Any:
        return self._tensor.as_strided(
            shape, strides or torch.empty(shape, device="meta").stride(), offset
        ).numpy()

    def close(self) -> None:
        self._tensor = None
        if self._creator == os.getpid():
            self._creator = None
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self._tensor)
