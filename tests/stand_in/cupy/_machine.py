"""The pretended hardware: contexts, queues of work that has not run yet, and blocks of memory."""

import collections
import ctypes
import itertools
import mmap
import os
import threading
import weakref

import numpy as np

DEVICES = 2
peer_access = True
capacity = None  # bytes that `malloc` and the pool may hold together

lock = threading.RLock()  # guards every queue and table of the stand-in, and is held while work runs
counts = (
    collections.Counter()
)  # launches, products, graphs, handles, uploads, pageable uploads, downloads, waits
queues = weakref.WeakValueDictionary()  # by stream pointer
blocks = weakref.WeakValueDictionary()  # by address
contexts = set()  # the devices that have one
recordings = {}  # by queue: the work captured so far, with None among it once the capture is spoilt
_busy = set()  # the queues with work, which outlive their streams
_pointers = itertools.count(16)
_process = None


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        names = {
            1: "InvalidValue",
            2: "MemoryAllocation",
            3: "InitializationError",
            101: "InvalidDevice",
            201: "DeviceUninitialized",
            217: "PeerAccessUnsupported",
            900: "StreamCaptureUnsupported",
        }
        super().__init__(f"cudaError{names.get(status, 'InvalidResourceHandle')}")
        self.status = status


class _Thread(threading.local):
    device = 0
    has_context = False

    def __init__(self):
        # As in CuPy, `with` restores from the stack, of which `use` knows nothing. None is the default stream.
        self.stream = [None] * DEVICES
        self.stream_stacks = [[None] for _ in range(DEVICES)]
        self.devices = []


thread = _Thread()


def initialise():
    """What every call into the runtime does first, even one that only asks a question."""
    global _process
    _process = _process or os.getpid()
    if not started():
        raise CUDARuntimeError(3)


def start():
    """What every call that uses the current device does first."""
    initialise()
    thread.has_context = True
    contexts.add(thread.device)


def started():
    return _process == os.getpid()


class Queue:
    """A stream's work. The default stream and the blocking streams of a device wait for each other."""

    def __init__(self, device, blocking, default=False):
        self.device, self.blocking, self.default = device, blocking, default
        self.work, self.queued, self.finished = collections.deque(), 0, 0
        self.pointer = 0 if default else next(_pointers)
        queues[self.pointer] = self

    def add(self, work):
        start()
        with lock:
            if self in recordings:
                return recordings[self].append(work)
            tied = [
                q for q in [*_busy] if q.device == self.device and q.blocking and q.default != self.default
            ]
            earlier = [(queue, queue.queued) for queue in tied if self.blocking]
            self.work.append((earlier, work))
            self.queued += 1
            _busy.add(self)
            return self.queued

    def run(self, until=None):
        with lock, np.errstate(all="ignore"):
            while self.work and (until is None or self.finished < until):
                earlier, work = self.work.popleft()
                for queue, position in earlier:
                    queue.run(position)
                self.finished += 1
                work()
            if not self.work:
                _busy.discard(self)


default_queues = [Queue(device, True, default=True) for device in range(DEVICES)]


def current_queue():
    stream = thread.stream[thread.device]
    return stream._queue() if stream else default_queues[thread.device]


def finish(device):
    """The newest stream first, so that no order of making streams hides a missing event."""
    with lock:
        if spoilt := [recorded for queue, recorded in recordings.items() if queue.device == device]:
            for recorded in spoilt:
                recorded.append(None)
            raise CUDARuntimeError(900)
        for queue in sorted(_busy, key=lambda queue: -queue.pointer):
            if queue.device == device:
                queue.run()


class Block:
    """What the driver allocates. Queued work holds its `bytes`, and so does not keep it from a pool."""

    def __init__(self, size, device, descriptor=None):
        self.size, self.device, self.descriptor = size, device, descriptor
        self.bytes = np.frombuffer(mmap.mmap(-1 if descriptor is None else descriptor, size), np.uint8)
        self.address = self.bytes.ctypes.data
        with lock:
            blocks[self.address] = self

    def spoil(self):
        ctypes.memset(self.address, 0xFF, self.size)
        return self


def block_at(address):
    with lock:
        return next((b for b in list(blocks.values()) if 0 <= address - b.address < b.size), None)


class Pool:
    def __init__(self, rounded):
        self._free, self._rounded = collections.defaultdict(list), rounded

    def free_all_blocks(self):
        with lock:
            for free in self._free.values():
                free.clear()

    def take(self, size, device, stream, holder):
        """A block, which comes back as soon as `holder` is dropped."""
        size = max(512, self._rounded(size))
        with lock:
            free = self._free[device, stream, size]
            block = free.pop() if free else Block(size, device).spoil()
        weakref.finalize(holder, free.append, block).atexit = False
        return block


device_pool = Pool(lambda size: size + -size % 512)
pinned_pool = Pool(lambda size: 1 << (size - 1).bit_length())
