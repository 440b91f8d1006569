"""The SharedArray package. The creator deletes the name on close."""

import contextlib
import importlib.metadata
import os
import uuid
from typing import Any, Self

import SharedArray
from numpy.typing import NDArray

__version__ = importlib.metadata.version("SharedArray")
# More than the package promises, so that what a user has to do by hand is on record.
CAPABILITIES = {
    f"storage.{name}"
    for name in ("transfer", "auto_remove", "self_cleaning", "atomic", "private", "descriptor_free")
}


class SharedStorage:
    def __init__(self, name: str, array: NDArray[Any], creator: int | None = None) -> None:
        self.name, self.array, self._creator = name, array, creator

    @classmethod
    def create(cls, shape: int | tuple[int, ...], dtype: str = "float32", name: str | None = None) -> Self:
        name = name or uuid.uuid4().hex
        return cls(name, SharedArray.create(f"shm://{name}", shape, dtype), os.getpid())

    @classmethod
    def attach(cls, name: str, dtype: str) -> Self:
        return cls(name, SharedArray.attach(f"shm://{name}").reshape(-1).view(dtype))

    def close(self) -> None:
        vars(self).pop("array", None)
        if self._creator == os.getpid():
            self._creator = None
            with contextlib.suppress(FileNotFoundError):
                SharedArray.delete(f"shm://{self.name}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.array)
