"""One GPU: its streams, memory and kernels.

CuPy's current device and stream belong to the thread, and its pool hands a freed block to the next array
made on the same stream, at once. So memory that another stream uses must stay referenced until that ends.
"""

import collections
import contextlib
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._device import Device
from . import driver

DeviceArray: TypeAlias = Any  # cupy.ndarray
Stream: TypeAlias = Any
Event: TypeAlias = Any

# CuPy's pool of pinned memory rounds each block up to a power of two, and never gives it back.
_PIECE_BYTES = 4 * 1024 * 1024
_MOST_PINNED_BYTES = 64 * 1024 * 1024  # for one copy
_EXPORT_BYTES = 2 * 1024 * 1024  # the driver packs smaller blocks together, and shares them together
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_UNCHANGED = contextlib.nullcontext()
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
            with _switched(cupy.cuda.runtime, index):
                cupy.cuda.runtime.free(0)  # makes the context, so that a failure to do so shows here
            return cupy
    except cupy.cuda.runtime.CUDARuntimeError as error:
        problem = (
            _AFTER_FORK if error.status == _NOT_INITIALISED else "there is no usable NVIDIA driver or GPU"
        )
        raise RuntimeError(f"{problem} ({error})") from None
    raise RuntimeError(f"the last GPU that this process can see is cuda:{count - 1}")


@contextlib.contextmanager
def _switched(runtime: Any, index: int) -> Iterator[None]:
    """Unlike `cupy.cuda.Device`, it does not go back to an unused GPU: that would take 500 MB of its memory."""
    previous = runtime.getDevice()
    runtime.setDevice(index)
    try:
        yield
    finally:
        if driver.gpu_has_context(previous):
            runtime.setDevice(previous)


def finish_device_work() -> None:
    """If this thread has used CUDA, wait for every stream of its current GPU and of those that we use."""
    cuda = getattr(sys.modules.get("cupy"), "cuda", None)  # another thread may be half way through the import
    if cuda is not None and driver.thread_has_context():
        for index in {cuda.runtime.getDevice(), *_gpus.copy()}:
            with _switched(cuda.runtime, index):
                cuda.runtime.deviceSynchronize()


class Gpu:
    """Any thread may call any method. Those that queue work use the calling thread's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.cupy, self.index, self.process = cupy, index, os.getpid()
        # Collector callbacks change these, so they take no lock: each change is one atomic call.
        self._kept: collections.deque[tuple[Event, object]] = collections.deque()
        self._kernels: dict[tuple[str, str], Any] = {}
        self._upload_stream = self.stream()

    def current(self) -> contextlib.AbstractContextManager[object]:
        """Makes this the thread's current GPU for a block."""
        if self.process != os.getpid():
            raise RuntimeError(f"cuda:{self.index} cannot be used: {_AFTER_FORK}")
        runtime = self.cupy.cuda.runtime
        return _UNCHANGED if runtime.getDevice() == self.index else _switched(runtime, self.index)

    @contextlib.contextmanager
    def using(self, stream: Stream) -> Iterator[None]:
        """Makes this GPU and `stream` current. `with stream:` would lose one that the caller set with `use()`."""
        with self.current():
            previous = self.cupy.cuda.get_current_stream()
            try:
                stream.use()
                yield
            finally:
                previous.use()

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

    def host_buffer(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Pinned, unless it is very large, so that the GPU copies to and from it while the host goes on."""
        size = math.prod(shape)
        if (nbytes := size * np.dtype(dtype).itemsize) > _MOST_PINNED_BYTES:
            return np.empty(shape, dtype)
        with self.current():
            memory = self.cupy.cuda.alloc_pinned_memory(max(1, nbytes))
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
                self.cupy.copyto(target, values, "unsafe")
                return
            if isinstance(values, self.cupy.ndarray):  # through the host: not all GPUs can reach each other
                with _switched(self.cupy.cuda.runtime, values.device.id):
                    values = values.get()
            sent: collections.deque[Event] = collections.deque()
            for part, source in _pieces(target, values):
                if len(sent) == _MOST_PINNED_BYTES // _PIECE_BYTES:
                    sent.popleft().synchronize()
                self.release_finished()
                staged = self.host_buffer(part.shape, part.dtype)
                staged[...] = source
                part.set(staged)
                sent.append(self.record())
                self.keep_until(sent[-1], staged)

    def copy(self, array: DeviceArray) -> DeviceArray:
        copy = self.empty(array.shape, array.dtype)
        self.write(copy, array)
        return copy

    def upload(self, values: Any) -> tuple[DeviceArray, Event]:
        """Start a copy to this GPU that overlaps other work. Use the array through `lend`."""
        with self.using(self._upload_stream):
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
            if not (address := self._malloc(nbytes)):
                self.release_finished()
                self.cupy.get_default_memory_pool().free_all_blocks()
                if not (address := self._malloc(nbytes)):
                    raise MemoryError(f"cuda:{self.index} has no room for {nbytes} more bytes")
        return self._bytes_at(address, nbytes, lambda: runtime.free(address))

    def _malloc(self, nbytes: int) -> int | None:
        runtime = self.cupy.cuda.runtime
        try:
            return int(runtime.malloc(max(1, -(-nbytes // _EXPORT_BYTES)) * _EXPORT_BYTES))
        except runtime.CUDARuntimeError as error:
            if error.status != _OUT_OF_MEMORY:
                raise
            return None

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
        self.when_dropped(lease, release)
        memory = cuda.UnownedMemory(address, nbytes, lease, self.index)
        return self.cupy.ndarray((nbytes,), np.uint8, cuda.MemoryPointer(memory, 0))

    def when_dropped(self, holder: object, release: Callable[[], object]) -> None:
        """Call `release` on this GPU once `holder` has gone, unless that is in a fork or at the exit."""
        weakref.finalize(holder, self._release, release).atexit = False

    def _release(self, release: Callable[[], object]) -> None:
        if self.process == os.getpid():
            with self.current():
                release()

    def compiled(self, source: str, name: str) -> int:
        """The driver's handle of a kernel."""
        if (source, name) not in self._kernels:
            with self.current():
                self._kernels.setdefault((source, name), self.cupy.RawKernel(source, name).kernel)
        return int(self._kernels[source, name].ptr)


def _pieces(target: DeviceArray, values: Any) -> Iterator[tuple[DeviceArray, Any]]:
    """Matching parts of two arrays of one shape. Those of a C-contiguous `target` are C-contiguous."""
    if target.nbytes <= _PIECE_BYTES:
        yield target, values
    elif len(target) == 1:
        yield from _pieces(target[0], values[0])
    else:
        rows = max(1, _PIECE_BYTES * len(target) // target.nbytes)
        for start in range(0, len(target), rows):
            yield from _pieces(target[start : start + rows], values[start : start + rows])


class _Lease:
    """Lives as long as any array on some memory does."""
