"""Device arrays. Shapes are worked out at once, and values when the stream runs."""

import sys

import numpy as np

from . import _machine, cuda


def later(function, *operands, out=None, casting="same_kind"):
    """Queue `function` of the operands on the current stream."""
    raw = list(map(_raw, operands))
    with np.errstate(all="ignore"):
        sample = np.asarray(function(*raw))
        if out is None:
            out = ndarray(sample.shape, sample.dtype)
        target = _raw(out)
        np.copyto(np.empty_like(target), sample, casting)
    _machine.counts["launches"] += 1
    _machine.current_queue().add(lambda: np.copyto(target, function(*raw), casting))
    return out


def _raw(operand):
    if isinstance(operand, ndarray):
        if operand.device.id != cuda.runtime.getDevice():
            raise ValueError("The device where the array resides is different from the current device")
        return operand._raw
    if not np.isscalar(operand):
        raise TypeError(f"Unsupported type {type(operand)}")
    return operand


def _pinned(host):
    """The same memory without the pool's hold on it, if it is pinned."""
    block = _machine.block_at(host.ctypes.data)
    if block and block.device is None and host.flags.c_contiguous:
        return np.ndarray(host.shape, host.dtype, block.bytes, host.ctypes.data - block.address)
    return None


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        dtype = np.dtype(dtype)
        if dtype.char not in "?bhilqBHILQefdFDE" or not dtype.isnative:
            raise ValueError(f"Unsupported dtype {dtype}")
        if memptr is None:
            memptr = cuda.MemoryPointer(cuda._PooledMemory(int(np.prod(shape)) * dtype.itemsize), 0)
        block = memptr.mem._block
        self.data, self.device = memptr, cuda.Device(memptr.device_id)
        self._raw = np.ndarray(shape, dtype, block.bytes, memptr.ptr - block.address, strides)

    def _derived(self, raw):
        if raw.size and not np.may_share_memory(raw, self._raw):
            raise NotImplementedError("the stand-in has basic indexing only")
        offset = raw.ctypes.data - self.data.ptr if raw.size else 0
        return ndarray(raw.shape, raw.dtype, self.data + offset, raw.strides if raw.size else None)

    shape = property(lambda self: self._raw.shape)
    strides = property(lambda self: self._raw.strides)
    dtype = property(lambda self: self._raw.dtype)
    ndim = property(lambda self: self._raw.ndim)
    size = property(lambda self: self._raw.size)
    itemsize = property(lambda self: self._raw.itemsize)
    nbytes = property(lambda self: self._raw.nbytes)
    flags = property(lambda self: self._raw.flags)
    T = property(lambda self: self._derived(self._raw.T))

    def __len__(self):
        return len(self._raw)

    def __bool__(self):
        return bool(self.get())

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        return self._derived(self._raw[index if any(i is ... for i in index) else (*index, ...)])

    def __setitem__(self, index, value):
        later(lambda values: values, value, out=self[index], casting="unsafe")

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, out=(None,)):
        return later(ufunc, *inputs, out=out[0]) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, args, keywords):
        ours = getattr(sys.modules[__package__], function.__name__, None)
        return ours(*args, **keywords) if ours and set(types) == {ndarray} else NotImplemented

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, *, stream=None):
        """Gives a view, in place of a capsule."""
        consumer = _machine.default_queues[self.device.id] if stream in (None, 1) else _machine.queues[stream]
        producer = _machine.current_queue()
        position = producer.add(lambda: None)
        consumer.add(lambda: producer.run(position))
        return self[...]

    def view(self, dtype=None):
        return self._derived(self._raw.view(dtype or self.dtype))

    def swapaxes(self, axis1, axis2):
        return self._derived(self._raw.swapaxes(axis1, axis2))

    def reshape(self, *shape):
        raw = self._raw.reshape(*shape)
        if raw.size and not np.may_share_memory(raw, self._raw):
            return self.copy().reshape(*shape)
        return self._derived(raw)

    def ravel(self):
        return self.reshape(-1)

    def astype(self, dtype):
        return later(lambda values: values.astype(dtype), self)

    def copy(self):
        return self.astype(self.dtype)

    def fill(self, value):
        self[...] = value

    def set(self, arr, stream=None):
        """Pageable memory is read at once, and pinned memory when the stream runs."""
        self._require_like(arr)
        if not self.flags.c_contiguous:
            raise RuntimeError("Cannot set to non-contiguous array")
        target, source = self._raw, _pinned(arr)
        _machine.counts["pageable uploads" if source is None and arr.size else "uploads"] += 1
        source = arr.copy() if source is None else source
        self._queue(stream).add(lambda: np.copyto(target, source))

    def get(self, stream=None, order="C", out=None, blocking=True):
        out = np.empty(self.shape, self.dtype, order) if out is None else out
        self._require_like(out)
        source, pinned, queue = self._raw, _pinned(out), self._queue(stream)
        target = out if pinned is None else pinned
        _machine.counts["downloads"] += 1
        position = queue.add(lambda: np.copyto(target, source))
        if blocking or pinned is None:
            queue.run(position)
        return out

    def _queue(self, stream):
        queue = stream._queue() if stream else _machine.current_queue()
        if queue.device != self.device.id:
            raise ValueError("the stream belongs to another device, so nothing orders this copy")
        return queue

    def _require_like(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"expected a numpy.ndarray of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: {self.shape} and {host.shape}")
