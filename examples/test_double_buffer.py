"""A prefetcher that fills one buffer while its consumer reads the other, with the usual mistake and without it.

    pytest examples/test_double_buffer.py          the mended one passes, and the first is expected to fail
    pytest examples/test_double_buffer.py --runxfail    shows how it fails, and the command that replays that

The queue holds one batch, so it seems that the producer is never more than one batch ahead. But `get` makes room at
once, while the consumer has yet to read what it got, and the producer moves on to that very buffer.
"""

import queue
import threading

import numpy as np
import pytest


class Prefetcher:
    def __init__(self, numbers):
        self._buffers = [np.empty(1024), np.empty(1024)]
        self._full = queue.Queue(maxsize=1)
        threading.Thread(target=self._fill, args=(numbers,), name="producer", daemon=True).start()

    def _fill(self, numbers):
        for turn, number in enumerate(numbers):
            buffer = self._buffers[turn % 2]
            buffer[:] = number
            self._full.put(buffer)
        self._full.put(None)

    def __iter__(self):
        while (buffer := self._full.get()) is not None:
            yield buffer


class MendedPrefetcher:
    """A buffer is filled only after the consumer has given it back, by asking for the next."""

    def __init__(self, numbers):
        self._free, self._full = queue.Queue(), queue.Queue()
        for _ in range(2):
            self._free.put(np.empty(1024))
        threading.Thread(target=self._fill, args=(numbers,), name="producer", daemon=True).start()

    def _fill(self, numbers):
        for number in numbers:
            buffer = self._free.get()
            buffer[:] = number
            self._full.put(buffer)
        self._full.put(None)

    def __iter__(self):
        while (buffer := self._full.get()) is not None:
            yield buffer
            self._free.put(buffer)


@pytest.mark.xfail(reason="a buffer is filled again while it is being read", strict=True)
@pytest.mark.interleave
def test_prefetcher():
    assert [batch.mean() for batch in Prefetcher(range(4))] == [0, 1, 2, 3]


@pytest.mark.interleave
def test_mended_prefetcher():
    assert [batch.mean() for batch in MendedPrefetcher(range(4))] == [0, 1, 2, 3]
