"""One GPU: its streams, memory and kernels.

CuPy's current device and stream belong to the thread, and its pool hands a freed block to the next array
made on the same stream, at once. So memory that another stream uses must stay referenced until that ends.
"""

import collections
import contextlib
import functools
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._device import Device

DeviceArray: TypeAlias = Any  # cupy.ndarray
Stream: TypeAlias = Any
Event: TypeAlias = Any

_THREADS_PER_BLOCK = 256
_NOT_INITIALISED = 3  # cudaErrorInitializationError
_AFTER_FORK = (
    "CUDA was in use before this process was forked, and does not survive a fork; "
    "start the process with the 'spawn' method"
)

_gpus: dict[int, "Gpu"] = {}


def gpu(device: Device, owner: str) -> "Gpu":
    """The GPU that `device` names, or a RuntimeError that says what is missing."""
    found = _gpus.get(device.index)
    if found and found.process == os.getpid():
        return found
    try:
        return _gpus.setdefault(device.index, Gpu(_cupy_for(device.index), device.index))
    except RuntimeError as error:
        raise RuntimeError(f"{owner} cannot allocate on {device}: {error}") from error.__cause__


def _cupy_for(index: int) -> Any:
    if any(other.process != os.getpid() for other in _gpus.copy().values()):
        raise RuntimeError(_AFTER_FORK)
    try:
        import cupy
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else "cannot be imported"
        raise RuntimeError(f"CuPy {problem}; install tensorbaton[cuda12] or tensorbaton[cuda13]") from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        if index < count:
            with cupy.cuda.Device(index):
                cupy.cuda.runtime.free(0)  # makes the context, so that a failure to do so shows here
            return cupy
    except cupy.cuda.runtime.CUDARuntimeError as error:
        problem = (
            _AFTER_FORK if error.status == _NOT_INITIALISED else "there is no usable NVIDIA driver or GPU"
        )
        raise RuntimeError(f"{problem} ({error})") from None
    raise RuntimeError(f"the last GPU that this process can see is cuda:{count - 1}")


def finish_device_work() -> None:
    """If this thread has used CUDA, wait for every stream of its current GPU and of those that we use."""
    cuda = getattr(sys.modules.get("cupy"), "cuda", None)  # another thread may be half way through the import
    if cuda is None or not _has_driver(cuda):
        return
    try:
        if not cuda.driver.ctxGetCurrent():
            return
    except cuda.driver.CUDADriverError:  # nothing has started CUDA in this process
        return
    for index in {cuda.runtime.getDevice(), *_gpus.copy()}:
        cuda.Device(index).synchronize()


@functools.cache
def _has_driver(cuda: Any) -> bool:
    """Without starting it, which would rule out forking."""
    return bool(cuda.runtime.driverGetVersion())


class Gpu:
    """Any thread may call any method. Those that queue work use the calling thread's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy, self.index, self.process = cupy, index, os.getpid()
        # Collector callbacks change these, so they take no lock: each change is one atomic call.
        self._idle_streams: collections.deque[Stream] = collections.deque()
        self._kept: collections.deque[tuple[Event, object]] = collections.deque()
        self._kernels: dict[tuple[str, str], Any] = {}
        self._upload_stream = self.stream()

    def current(self) -> contextlib.AbstractContextManager[object]:
        """Makes this the thread's current GPU for a block."""
        if self.process != os.getpid():
            raise RuntimeError(f"cuda:{self.index} cannot be used: {_AFTER_FORK}")
        device: contextlib.AbstractContextManager[object] = self.cupy.cuda.Device(self.index)
        return device

    def holds(self, array: object) -> bool:
        return isinstance(array, self.cupy.ndarray) and array.device.id == self.index

    def stream(self) -> Stream:
        """A new stream, which the default stream does not hold up."""
        with self.current():
            return self.cupy.cuda.Stream(non_blocking=True)

    def current_stream(self) -> Stream:
        with self.current():
            return self.cupy.cuda.get_current_stream()

    def record(self, stream: Stream = None) -> Event:
        """An event that is done when all that is queued now on `stream`, or the current one, has finished."""
        with self.current():
            event = self.cupy.cuda.Event(disable_timing=True)
            event.record(stream)
            return event

    @contextlib.contextmanager
    def own_stream(self) -> Iterator[None]:
        """Run a block's work on a stream of its own, after all that the caller has queued, and wait for it.

        Make arrays that outlive the block before entering it, so that they belong to the caller's stream.
        """
        with self.current():
            try:
                stream = self._idle_streams.pop()
            except IndexError:
                stream = self.stream()
            try:
                stream.wait_event(self.record())
                with stream:
                    yield
            finally:
                stream.synchronize()
                self._idle_streams.append(stream)  # reused, because the pool keeps memory for each stream

    def keep_until(self, event: Event, memory: object) -> None:
        """Hold `memory` until a later call finds that `event` is done."""
        self.release_finished()
        self._kept.append((event, memory))

    def release_finished(self) -> None:
        with self.current(), contextlib.suppress(IndexError):
            for _ in range(len(self._kept)):
                kept = self._kept.popleft()
                if not kept[0].done:
                    self._kept.append(kept)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """From the pool, for the current stream."""
        with self.current():
            return self.cupy.empty(shape, dtype)

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """A host array that the GPU copies to and from while the host goes on."""
        size = math.prod(shape)
        with self.current():
            memory = self.cupy.cuda.alloc_pinned_memory(max(1, size * np.dtype(dtype).itemsize))
        return np.frombuffer(memory, dtype, size).reshape(shape)

    def view(
        self, memory: DeviceArray, offset: int, shape: tuple[int, ...], dtype: DTypeLike, strides: Any = None
    ) -> DeviceArray:
        """`offset` and `strides` are in bytes. Nothing checks the bounds."""
        return self.cupy.ndarray(shape, dtype, memory.data + offset, strides)

    def write(self, target: DeviceArray, values: Any) -> None:
        """Queue a copy into a C-contiguous array, from an array of its shape on the host or on any GPU."""
        with self.current():
            if self.holds(values):
                self.cupy.copyto(target, values)
                return
            staged = self.pinned(target.shape, target.dtype)
            if isinstance(
                values, self.cupy.ndarray
            ):  # through the host, since not all GPUs can reach each other
                with values.device:
                    values = values.get()
            staged[...] = values
            target.set(staged)
            self.keep_until(self.record(), staged)

    def copy(self, array: DeviceArray) -> DeviceArray:
        copy = self.empty(array.shape, array.dtype)
        self.write(copy, array)
        return copy

    def upload(self, values: Any) -> tuple[DeviceArray, Event]:
        """Start a copy to this GPU that overlaps other work. Use the array through `lend`."""
        with self.current(), self._upload_stream:
            self.release_finished()
            return self.copy(values), self.record()

    def lend(self, array: DeviceArray, ready: Event) -> DeviceArray:
        """Another stream's array, for the current one: it waits for `ready`, and the pool waits for it."""
        stream = self.current_stream()
        with self.current():
            stream.wait_event(ready)
        memory = self._bytes_at(
            array.data.ptr, array.nbytes, lambda: self.keep_until(self.record(stream), array)
        )
        return self.view(memory, 0, array.shape, array.dtype, array.strides)

    def allocate(self, nbytes: int) -> DeviceArray:
        """Bytes, not zeroed, outside the pool: an IPC handle names a whole block of the driver's."""
        runtime = self.cupy.cuda.runtime
        with self.current():
            address = runtime.malloc(max(1, nbytes))
        return self._bytes_at(address, nbytes, lambda: runtime.free(address))

    def export(self, memory: DeviceArray) -> bytes:
        """The handle by which other processes open what `allocate` gave. Keep that until they have let go."""
        with self.current():
            return bytes(self.cupy.cuda.runtime.ipcGetMemHandle(memory.data.ptr))

    def open(self, handle: bytes, nbytes: int) -> DeviceArray:
        """Another process's bytes. They are closed when the last view goes and the GPU has finished."""
        runtime = self.cupy.cuda.runtime
        with self.current():
            address = runtime.ipcOpenMemHandle(handle)

        def close() -> None:
            runtime.deviceSynchronize()
            runtime.ipcCloseMemHandle(address)

        return self._bytes_at(address, nbytes, close)

    def _bytes_at(self, address: int, nbytes: int, release: Callable[[], object]) -> DeviceArray:
        lease, cuda = _Lease(), self.cupy.cuda
        weakref.finalize(lease, self._release, release).atexit = False
        memory = cuda.UnownedMemory(address, nbytes, lease, self.index)
        return self.cupy.ndarray((nbytes,), np.uint8, cuda.MemoryPointer(memory, 0))

    def _release(self, release: Callable[[], object]) -> None:
        if self.process == os.getpid():
            with self.current():
                release()

    def kernel(self, source: str, name: str, threads: int) -> Callable[[tuple[Any, ...]], None]:
        """`launch(arguments)`, to call while this GPU is current. It starts `threads` threads, or a few more."""
        if (source, name) not in self._kernels:
            kernel = self.cupy.RawKernel(source, name)
            with self.current():
                kernel.compile()
            self._kernels[source, name] = kernel
        blocks = max(1, -(-threads // _THREADS_PER_BLOCK))
        return functools.partial(self._kernels[source, name], (blocks,), (_THREADS_PER_BLOCK,))


class _Lease:
    """Lives as long as any array on some memory does."""
