"""`SharedStorage`: a handle on a mapping, and how it travels to another process."""

import contextlib
import errno
import math
import operator
import os
import stat
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _cuda
from .._cuda.sharing import release_unwanted
from .._device import CPU, Device, as_device
from .._errors import Closed
from . import folder, process, senders
from .gpu import GpuMapping, require_gpu_dtype
from .layout import Shape, bytes_of, checked_dtype, checked_shape, checked_view
from .mappings import Mapping, fill, room_for
from .sending import Reference, register_arrays

# Closed handles that a queue, pool or executor may still have to send.
_lingering: "weakref.WeakValueDictionary[int, SharedStorage]" = weakref.WeakValueDictionary()


class SharedStorage:
    """An array that other processes can map. Make one with `create`, `from_array`, `attach` or `map_file`.

    The name lasts while any handle or view does, in any process, and no longer. Memory on a GPU also ends with the
    process that made it. A storage is a context manager that closes itself, and NumPy and DLPack take it as an array.

    Attributes:
        name: What `attach` takes. It is `None` for a mapped file.
        path: The file, which holds the raw elements and nothing else.
        shape: The shape of `array`.
        dtype: The dtype of `array`.
        device: Where the memory lies.
    """

    def __init__(
        self, mapping: Mapping, name: str | None, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> None:
        if not isinstance(mapping, Mapping):
            raise TypeError("make a SharedStorage with create, from_array, attach or map_file")
        self.name, self.path, self.dtype, self.shape, self.device = name, mapping.path, dtype, shape, CPU
        self._mapping: Mapping | None = mapping
        self._array: NDArray[Any] | None = None
        self._on_gpu: GpuMapping | None = None  # until closed
        register_arrays(np.ndarray)
        if isinstance(mapping, GpuMapping):
            require_gpu_dtype(dtype)
            self.device, self._on_gpu = mapping.device, mapping
        else:
            self._array = np.ndarray(shape, dtype, np.asarray(mapping))

    def __init_subclass__(cls) -> None:
        ForkingPickler.register(cls, _send)  # it looks up the exact class

    @classmethod
    def create(
        cls,
        shape: Shape,
        dtype: DTypeLike = "float32",
        name: str | None = None,
        *,
        device: Device | str | None = None,
    ) -> Self:
        """Make a storage of zeros.

        Args:
            shape: A length, or a tuple of lengths.
            dtype: Any dtype without Python objects.
            name: A plain file name of up to 255 bytes. By default, a new one is chosen.
            device: A GPU to put it on. The device scope has no effect.

        Raises:
            FileExistsError: The name is in use.
            OSError: `/dev/shm` is full. The message gives the bytes wanted and the bytes free.
        """
        dtype = checked_dtype(dtype)
        return cls._new(checked_shape(shape, dtype), dtype, name, device, None)

    @classmethod
    def from_array(
        cls, array: ArrayLike, name: str | None = None, *, device: Device | str | None = None
    ) -> Self:
        """Make a storage that holds a copy of `array`. The name appears only when the copy is complete.

        `name`, `device` and the errors are those of `create`.
        """
        fetch = _cuda.to_host if as_device(device or CPU) == CPU else _cuda.as_array
        source = fetch(array, "a shared storage")
        source = source if _cuda.on_gpu(source) else np.asarray(source)
        return cls._new(source.shape, checked_dtype(source.dtype), name, device, source)

    @classmethod
    def _new(
        cls,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        name: str | None,
        device: Device | str | None,
        source: NDArray[Any] | None,
    ) -> Self:
        name = f"tensorbaton-{os.urandom(12).hex()}" if name is None else name
        path, nbytes = folder.path_of(name), math.prod(shape) * dtype.itemsize
        device = CPU if device is None else as_device(device)
        if device != CPU:
            require_gpu_dtype(dtype)
        process.sweep_if_due()

        def make(descriptor: int) -> Any:
            if device == CPU:
                return cls(_new_mapping(descriptor, path, nbytes, source), name, dtype, shape)
            return cls(GpuMapping.create(descriptor, path, device, nbytes, source), name, dtype, shape)

        storage: Self = folder.create(path, make)
        return storage

    @classmethod
    def attach(cls, name: str, dtype: DTypeLike, *, device: Device | str | None = None) -> Self:
        """Open a storage that exists.

        Args:
            name: The storage's name.
            dtype: How to read its bytes, since the file does not say.
            device: For a storage on a GPU, the GPU to open it on. By default, the one with its maker's number.

        Returns:
            A storage whose array is flat, with as many whole elements as fit.

        Raises:
            FileNotFoundError: No storage has that name.
        """
        device = None if device is None else as_device(device)
        path, dtype = folder.path_of(name), checked_dtype(dtype)
        with folder.held(path) as (descriptor, status):
            on_gpu = folder.is_deed(status)
            if device and on_gpu == (device == CPU):
                raise ValueError(
                    f"shared storage {name!r} is on {'a GPU' if on_gpu else 'the CPU'}, not {device}"
                )
            if on_gpu:
                mapping: Mapping = GpuMapping(descriptor, path, device)
            else:
                mapping = Mapping(descriptor, path, status.st_size, holds=folder.is_storage(status))
        storage = cls(mapping, name, dtype, (mapping.nbytes // dtype.itemsize,))
        if on_gpu:
            storage.view(0)  # fails now if the memory cannot be opened
        return storage

    @classmethod
    def map_file(
        cls, path: str | os.PathLike[str], dtype: DTypeLike, size: int | None = None, shared: bool = True
    ) -> Self:
        """Map any file as a flat array. The file is never removed or shortened.

        Args:
            path: The file.
            dtype: How to read its bytes.
            size: How many elements to map. By default, all that it holds.
            shared: If true, writes reach the file, which is created or grown to `size`. If false, writes stay
                private, and the file need only be readable.

        Raises:
            FileNotFoundError: The file is missing, and may not be created.
            ValueError: The mapping is private, and longer than the file.
        """
        path, dtype = os.path.realpath(os.fsdecode(path)), checked_dtype(dtype)
        if size is not None:
            (size,) = checked_shape(operator.index(size), dtype)
        with contextlib.ExitStack() as undo:
            if shared and size is not None:
                with contextlib.suppress(FileExistsError), folder.opened(path, os.O_CREAT | os.O_EXCL):
                    undo.callback(os.unlink, path)
            with folder.opened(path, (os.O_RDWR if shared else os.O_RDONLY) | os.O_NONBLOCK) as descriptor:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    raise ValueError(f"{path!r} is not a regular file")
                if folder.is_deed(status):
                    raise ValueError(
                        f"{path!r} stands for a storage on a GPU, and holds no elements; use attach"
                    )
                size = status.st_size // dtype.itemsize if size is None else size
                nbytes = size * dtype.itemsize
                if nbytes > status.st_size:
                    if not shared:
                        raise ValueError(
                            f"{path!r} has {status.st_size} bytes, and {size} elements of {dtype} need "
                            f"{nbytes}; only a shared mapping grows its file"
                        )
                    with room_for(descriptor, nbytes - status.st_size, path):
                        os.posix_fallocate(descriptor, status.st_size, nbytes - status.st_size)
                mapping = Mapping(descriptor, path, nbytes, shared=shared)
            undo.pop_all()
        return cls(mapping, None, dtype, (size,))

    @property
    def array(self) -> NDArray[Any]:
        """The memory itself. It and its views stay valid after `close`, but asking for it then raises `Closed`."""
        if mapping := self._on_gpu:
            mapping.require_usable()
            if self._array is None:
                self._array = mapping.array(self.shape, self.dtype)
                register_arrays(self._array.__class__)
        if (array := self._array) is None:
            raise Closed(f"shared storage {self.path!r} is closed")
        return array

    @array.setter
    def array(self, array: NDArray[Any]) -> None:
        if array is not self.array:  # `storage.array += 1` assigns the same array back
            raise AttributeError("a storage's array cannot be replaced; write `storage.array[...] = values`")

    def view(self, shape: Shape, offset: int = 0, strides: Shape | None = None) -> NDArray[Any]:
        """Make another array on the same memory.

        Args:
            shape: Its shape.
            offset: Where it starts, in elements.
            strides: The step along each axis, in elements. Steps may be negative. By default, C order.

        Raises:
            ValueError: It would reach outside the storage.
        """
        mapping, array = self._on_gpu, self.array
        lengths, start, steps = checked_view(array, shape, offset, strides)
        view: NDArray[Any] = (
            mapping.array(lengths, self.dtype, start, steps)
            if mapping
            else np.ndarray(lengths, self.dtype, bytes_of(array), start, steps)
        )
        return view

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.array).astype(self.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()

    def close(self) -> None:
        """Drop this handle. The memory and the name go with the last handle or view."""
        if self._on_gpu:
            self._on_gpu.finish_writes()
        self._array = self._on_gpu = None
        if not senders.have_sent_all():
            _lingering[id(self)] = self
            return
        self._mapping = None
        while _lingering:
            with contextlib.suppress(KeyError):
                _lingering.popitem()[1]._mapping = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed " if self._array is None and not self._on_gpu else ""
        return f"<{state}SharedStorage {self.path!r} {self.dtype} {self.shape}>"

    def __reduce__(self) -> NoReturn:
        way = "`.path` and call map_file" if self.name is None else "`.name` and call attach"
        raise TypeError(
            "a SharedStorage cannot be pickled or copied, since writes to a copy would be lost: pass it through "
            f"multiprocessing, or send its {way}, or send `.array.copy()` for the values alone"
        )


def sweep() -> list[str]:
    """Remove the storages and shared staging maps that killed processes left behind.

    It touches only this user's files, and only those that tensorbaton made and that nobody holds.

    Returns:
        The names that it removed.
    """
    names = folder.sweep()
    release_unwanted()
    return names


def _new_mapping(descriptor: int, path: str, nbytes: int, source: NDArray[Any] | None) -> Mapping:
    try:
        fill(descriptor, path, nbytes, source)
    except OSError as error:
        if error.errno != errno.ENOSPC or not folder.sweep():
            raise
        fill(descriptor, path, nbytes, source)
    return Mapping(descriptor, path, nbytes, holds=True)


def _send(storage: SharedStorage) -> tuple[Any, ...]:
    if (mapping := storage._mapping) is None:
        raise Closed(f"shared storage {storage.path!r} was closed before it was sent")
    if not mapping.shared:
        raise TypeError(f"the copy-on-write mapping of {storage.path!r} is private; send `.array.copy()`")
    return _receive, (type(storage), Reference.to(mapping), storage.name, storage.dtype, storage.shape)


def _receive(
    cls: type[SharedStorage],
    reference: Reference,
    name: str | None,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
) -> SharedStorage:
    return cls(reference.open(), name, dtype, shape)


ForkingPickler.register(SharedStorage, _send)
