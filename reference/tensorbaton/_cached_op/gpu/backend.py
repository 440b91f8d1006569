"""Binds a plan to device memory and runs it. Each call has a stream to itself, and ends when that does."""

import functools
import itertools
import struct
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _cuda
from ..._cuda.launches import MOST_SCRATCH_BYTES, Kernel, Product, own_stream
from ..._device import Device
from .. import tuning
from ..backend import FLOAT, Array, Backend, Binding, Shape
from .fusion import Fused


def _scratch_bytes(binding: Binding) -> int:
    """It depends on the plan alone, so that no flag changes a result."""
    return min(MOST_SCRATCH_BYTES, 4 * binding.plan.nbytes + 2**16) if binding.plan.multiplies else 0


class GpuBackend(Backend):
    small_workspace_bytes = tuning.GPU_SMALL_WORKSPACE_BYTES

    def __init__(self, device: Device, owner: str) -> None:
        self._device, self._owner = device, owner
        # By the identity of the host array, for as long as that lives. Each change is one atomic call.
        self._uploaded: dict[int, _cuda.DeviceArray] = {}

    @functools.cached_property
    def _gpu(self) -> _cuda.Gpu:
        """Not asked for earlier, since naming a device needs no hardware."""
        return _cuda.gpu(self._device, self._owner)

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        if isinstance(function, Fused):
            addresses = struct.pack(f"{len(args)}P", *[array.data.ptr for array in args])
            return Kernel.of(
                self._gpu, function.source, "fused", function.threads, function.sizes + addresses
            )
        if function is np.matmul:
            return Product.of(*args, **keywords)
        if "keepdims" in keywords:  # CuPy's reductions may ignore the strides of `out`
            out = keywords.pop("out")
            return lambda: np.copyto(out, function(*args, **keywords))
        return functools.partial(function, *args, **keywords)  # NumPy hands these over to CuPy

    def constant(self, array: Array) -> _cuda.DeviceArray:
        whole = array
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        memory = self._uploaded.get(id(whole))
        if memory is None:
            memory = self.allocate(whole.nbytes)
            with own_stream(self._gpu):
                memory.set(whole.ravel("K").view(np.uint8))
            memory = self._uploaded.setdefault(id(whole), memory)
            weakref.finalize(whole, self._uploaded.pop, id(whole), None).atexit = False
        offset = array.ctypes.data - whole.ctypes.data
        return self._gpu.view(memory, offset, array.shape, array.dtype, array.strides)

    def allocate(self, nbytes: int) -> _cuda.DeviceArray:
        return self._gpu.empty(nbytes, np.uint8)

    def view(self, memory: _cuda.DeviceArray, offset: int, shape: Shape, strides: Shape) -> _cuda.DeviceArray:
        return self._gpu.view(memory, offset, shape, FLOAT, strides)

    def run(self, binding: Binding, arrays: Sequence[Any]) -> list[_cuda.DeviceArray]:
        gpu = self._gpu
        outputs = [gpu.empty(view.shape, FLOAT) for view in binding.outputs]
        with own_stream(gpu) as launcher, np.errstate(all="ignore"):
            for view, array in zip(binding.inputs, arrays, strict=True):
                gpu.write(view, array)
            if nbytes := _scratch_bytes(binding):
                launcher.use_scratch(launcher.scratch, nbytes)
            for call in binding.calls:
                launcher.queue(call)
            for output, view in zip(outputs, binding.outputs, strict=True):
                gpu.write(output, view)
        gpu.release_finished()
        return outputs

    def for_reuse(self, binding: Binding) -> Binding:
        """Each run of kernels and products becomes one graph. CuPy's own calls allocate, so they stay outside."""
        calls: list[Any] = []
        with own_stream(self._gpu) as launcher:
            # Not the launcher's, which may be busy while the graph is replayed on another stream.
            scratch = self.allocate(nbytes := _scratch_bytes(binding))
            if nbytes:
                launcher.use_scratch(scratch, nbytes)
            for recordable, run in itertools.groupby(
                binding.calls, lambda c: isinstance(c, Kernel | Product)
            ):
                launches: list[Any] = list(run)
                if recordable and len(launches) > 1:
                    if (graph := launcher.record(launches, scratch)) is None:
                        return binding  # the next call tries again
                    launches = [graph]
                calls += launches
        return binding._replace(calls=calls, reused=True)

    def deferred(
        self, run: Callable[[list[Array]], list[Array]], arrays: list[Any]
    ) -> Callable[[], list[Array]]:
        gpu, stream, copies = self._gpu, self._gpu.current_stream(), list(map(_cuda.snapshot, arrays))

        def on_callers_stream() -> list[Array]:
            with gpu.using(stream):  # so that the outputs come from that stream's pool
                return run(copies)

        return on_callers_stream
