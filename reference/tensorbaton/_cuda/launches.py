"""Kernels and matrix products as C calls with their arguments ready, to queue one by one or to replay as a graph.

CuPy's own cuBLAS calls cannot be recorded, make a handle for each thread, and round to TF32 when the
environment has CUPY_TF32. These are always float32.
"""

import contextlib
import ctypes
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_longlong, c_size_t, c_void_p
from typing import Any, NamedTuple

from . import driver
from .device import DeviceArray, Gpu

THREADS_PER_BLOCK = 256
MOST_SCRATCH_BYTES = 32 * 1024 * 1024  # for cuBLAS, as NVIDIA advises for the H100
_RELAXED = 2  # the mode of capture that forbids other threads the least
_ONE, _ZERO = byref(ctypes.c_float(1)), byref(ctypes.c_float(0))


class Kernel(NamedTuple):
    """One launch. The caller keeps its arrays alive."""

    before: tuple[Any, ...]
    after: tuple[Any, ...]

    @classmethod
    def of(cls, gpu: Gpu, source: str, name: str, threads: int, argument: bytes) -> "Kernel":
        """Of a kernel that takes one struct. It starts `threads` threads, or a few more."""
        grid = (max(1, -(-threads // THREADS_PER_BLOCK)), 1, 1, THREADS_PER_BLOCK, 1, 1)
        return cls((c_void_p(gpu.compiled(source, name)), *grid, 0), (byref(ctypes.c_char_p(argument)), None))

    def queue(self, stream: int) -> None:
        driver.call("cuLaunchKernel", *self.before, c_void_p(stream), *self.after)


class Product(NamedTuple):
    """`out = left @ right`. The caller keeps the arrays alive."""

    function: str
    arguments: tuple[Any, ...]

    @classmethod
    def of(cls, left: DeviceArray, right: DeviceArray, out: DeviceArray) -> "Product":
        """For float32 matrices, or equally long stacks of them.

        Rows must be contiguous, or in `left` and `right` columns.
        """
        # cuBLAS is column-major, so it is asked for the transpose: right.T @ left.T
        (turn_a, *a), (turn_b, *b), (turn_c, *c) = map(_layout, (right, left, out))
        assert not turn_c
        start = (turn_a, turn_b, out.shape[-1], out.shape[-2], left.shape[-1], _ONE)
        if out.ndim == 2 or len(out) == 1:
            return cls("cublasSgemm_v2", (*start, *a[:2], *b[:2], _ZERO, *c[:2]))
        return cls("cublasSgemmStridedBatched", (*start, *a, *b, _ZERO, *c, len(out)))


def _layout(matrices: DeviceArray) -> tuple[int, c_void_p, int, c_longlong]:
    """1 if columns are the contiguous lines; the address; the distances between lines and matrices."""
    rows, columns = matrices.shape[-2:]
    between, down, across = [0, *(stride // 4 for stride in matrices.strides)][-3:]
    if columns == 1 or across == 1:
        return 0, c_void_p(matrices.data.ptr), down if rows > 1 else columns, c_longlong(between)
    assert rows == 1 or down == 1
    return 1, c_void_p(matrices.data.ptr), across, c_longlong(between)


class Graph:
    """Recorded launches, with the scratch memory that their products were given."""

    def __init__(self, gpu: Gpu, recorded: c_void_p, scratch: DeviceArray) -> None:
        self.handle, self._scratch = c_void_p(), scratch
        driver.call("cuGraphInstantiateWithFlags", byref(self.handle), recorded, ctypes.c_ulonglong(0))
        gpu.when_dropped(self, functools.partial(driver.library().cuGraphExecDestroy, self.handle))


Launch = Kernel | Product | Graph | Callable[[], object]
"""A callable is made of CuPy's calls, which use the current stream."""


class Launcher:
    """A stream, and a cuBLAS handle on it. One caller uses it at a time.

    It is kept for good: CuPy's pool keeps memory for each stream, and destroying a handle waits for the whole GPU.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.stream = gpu, gpu.stream()
        self._stream = c_void_p(self.stream.ptr)

    @functools.cached_property
    def _cublas(self) -> str:
        """CuPy's module, through which the loader finds the cuBLAS that it is linked to."""
        return str(self._gpu.cupy.cuda.cublas.__file__)

    @functools.cached_property
    def _handle(self) -> c_void_p:
        handle = c_void_p()
        driver.call("cublasCreate_v2", byref(handle), path=self._cublas)
        driver.call("cublasSetStream_v2", handle, self._stream, path=self._cublas)
        return handle

    @functools.cached_property
    def scratch(self) -> DeviceArray:
        return self._gpu.empty(MOST_SCRATCH_BYTES, "uint8")

    def use_scratch(self, scratch: DeviceArray, nbytes: int) -> None:
        """For the products that follow. The size steers the order of their additions."""
        memory = c_void_p(scratch.data.ptr), c_size_t(nbytes)
        driver.call("cublasSetWorkspace_v2", self._handle, *memory, path=self._cublas)

    def queue(self, launch: Launch) -> None:
        if isinstance(launch, Kernel):
            launch.queue(self.stream.ptr)
        elif isinstance(launch, Product):
            driver.call(launch.function, self._handle, *launch.arguments, path=self._cublas)
        elif isinstance(launch, Graph):
            driver.call("cuGraphLaunch", launch.handle, self._stream)
        else:
            launch()

    def record(self, launches: Sequence[Kernel | Product], scratch: DeviceArray) -> Graph | None:
        """`None` if the recording was disturbed. Nothing runs. The graph keeps `scratch` alive.

        While a stream records, CUDA refuses any thread's wait for the whole GPU. So the calls are made from
        C without letting go of the GIL, and no other Python thread can start such a wait between them.
        """
        libcuda, recorded = driver.library(keep_gil=True), c_void_p()
        calls = [functools.partial(libcuda.cuStreamBeginCapture_v2, self._stream, _RELAXED)]
        for each in launches:
            if isinstance(each, Kernel):
                calls.append(
                    functools.partial(libcuda.cuLaunchKernel, *each.before, self._stream, *each.after)
                )
            else:
                multiply = getattr(driver.library(self._cublas, keep_gil=True), each.function)
                calls.append(functools.partial(multiply, self._handle, *each.arguments))
        calls.append(functools.partial(libcuda.cuStreamEndCapture, self._stream, byref(recorded)))
        try:
            return None if any(list(map(operator.call, calls))) else Graph(self._gpu, recorded, scratch)
        finally:
            if recorded:
                libcuda.cuGraphDestroy(recorded)


_idle: dict[Gpu, list[Launcher]] = {}  # each change is one atomic call


@contextlib.contextmanager
def own_stream(gpu: Gpu) -> Iterator[Launcher]:
    """Run a block's work on a stream of its own, after all that the caller has queued, and wait for it.

    Make arrays that outlive the block before entering it, so that they belong to the caller's stream.
    """
    idle = _idle.setdefault(gpu, [])
    with gpu.current():
        try:
            launcher = idle.pop()
        except IndexError:
            launcher = Launcher(gpu)
        try:
            launcher.stream.wait_event(gpu.record())
            with gpu.using(launcher.stream):
                yield launcher
        finally:
            launcher.stream.synchronize()
            idle.append(launcher)
