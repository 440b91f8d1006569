"""The core of the segments contract, with files for messages.

A message appears, whole, by a rename. Its receiver removes it, which is the acknowledgement.
"""

import time
from pathlib import Path

import numpy as np

FOLDER = Path("/dev/shm")


def wait_until(condition, timeout, what):
    end = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > end:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.001)


class Group:
    transport = "shm"

    def __init__(self, name, rank, size, timeout):
        self.name, self.rank, self.size, self.timeout = name, rank, size, timeout
        self.others = [other for other in range(size) if other != rank]

    @classmethod
    def join(cls, name, rank, size, timeout=300):
        return cls(name, rank, size, timeout)

    def path(self, topic, sender, receiver):
        return FOLDER / f"{self.name}.{topic}.{sender}.{receiver}"

    def send(self, topic, payload):
        for other in self.others:
            path = self.path(topic, self.rank, other)
            wait_until(lambda path=path: not path.exists(), self.timeout, f"rank {other} to read")
            draft = path.with_name(f"{path.name}.draft")
            draft.write_bytes(payload)
            draft.rename(path)

    def receive(self, topic, sender):
        path = self.path(topic, sender, self.rank)
        wait_until(path.exists, self.timeout, f"rank {sender} to send")
        payload = path.read_bytes()
        path.unlink()
        return payload

    def barrier(self):
        self.send("barrier", b"")
        for other in self.others:
            self.receive("barrier", other)

    def add_segment(self, number, size, dtype="float32"):
        return Segment(self, number, size, dtype)

    def close(self):
        """Every message has been received by now, so there is nothing to remove."""


class Segment:
    def __init__(self, group, number, size, dtype):
        self.group, self.number = group, number
        self.own = np.zeros(size, dtype)
        self.unsent = False

    def store(self, array, weight=1.0):
        self.own[:] = array * weight
        self.unsent = True

    def push(self):
        if not self.unsent:
            return 0
        self.unsent = False
        self.group.send(self.number, self.own.tobytes())
        return self.own.nbytes * len(self.group.others)

    def reduce(self, out=None):
        total = self.own.copy()
        for other in self.group.others:
            total += np.frombuffer(self.group.receive(self.number, other), total.dtype)
        return len(self.group.others), 0, np.divide(total, self.group.size, out=out)

    def close(self):
        self.group.barrier()
