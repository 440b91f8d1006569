import ctypes as _ctypes

from .. import _machine
from . import cublas, runtime

__all__ = ["cublas", "runtime"]


class Device:
    def __init__(self, device=None):
        self.id = runtime.getDevice() if device is None else int(device)

    def __enter__(self):
        previous = runtime.getDevice()
        runtime.setDevice(self.id)
        _machine.thread.devices.append(previous)
        return self

    def __exit__(self, *args):
        runtime.setDevice(_machine.thread.devices.pop())

    def synchronize(self):
        with self:
            runtime.deviceSynchronize()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._device = runtime.getDevice()
        self._place = None

    def record(self, stream=None):
        queue = stream._queue() if stream else _machine.current_queue()
        if queue.device != self._device:
            raise runtime.CUDARuntimeError(400)
        self._place = queue, queue.add(lambda: None)
        self._asked = 0

    @property
    def done(self):
        """Work runs late here too: only a caller who keeps asking gets it done."""
        _machine.start()
        if self._place is None or self._place[0].finished >= self._place[1]:
            return True
        self._asked += 1
        if self._asked > 100:
            self.synchronize()
        return False

    def synchronize(self):
        _machine.start()
        _machine.counts["waits"] += 1
        if self._place:
            self._place[0].run(self._place[1])


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self._own = None if null else _machine.Queue(runtime.getDevice(), not non_blocking)
        self.ptr = 0 if null else self._own.pointer

    def _queue(self):
        return self._own or _machine.default_queues[runtime.getDevice()]

    def use(self):
        if self._queue().device != runtime.getDevice():
            raise RuntimeError("The device that the stream is created on does not match the current device")
        _machine.thread.stream[runtime.getDevice()] = self
        return self

    def __enter__(self):
        _machine.thread.stream_stacks[runtime.getDevice()].append(self.use())
        return self

    def __exit__(self, *args):
        stack = _machine.thread.stream_stacks[device := self._queue().device]
        stack.pop()
        _machine.thread.stream[device] = stack[-1]

    def synchronize(self):
        self.record().synchronize()

    def record(self, event=None):
        if event is None:
            event = Event()
            event._device = self._queue().device
        event.record(self)
        return event

    def wait_event(self, event):
        if place := event._place:
            self._queue().add(lambda: place[0].run(place[1]))

    def launch_host_func(self, callback, arg):
        self._queue().add(lambda: callback(arg))


Stream.null = Stream(null=True)


def get_current_stream():
    return _machine.thread.stream[runtime.getDevice()] or Stream.null


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self._block, self._owner = _machine.block_at(ptr), owner
        self.ptr, self.size, self.device_id = ptr, size, self._block.device if device_id < 0 else device_id


class _PooledMemory:
    def __init__(self, size):
        self.size, self.device_id = size, runtime.getDevice()
        self._block = _machine.device_pool.take(size, self.device_id, get_current_stream().ptr, self)
        self.ptr = self._block.address


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


def alloc_pinned_memory(size):
    _machine.start()
    holder = _PooledPinned()
    block = _machine.pinned_pool.take(size, None, None, holder)
    buffer = (_ctypes.c_byte * block.size).from_address(block.address)
    buffer._holder = holder
    return buffer


class _PooledPinned:
    pass
