"""A correct base in the classic style: one shared slot per sender, with counters that the others poll."""

from contextlib import contextmanager

import numpy as np

from minimal import segments as minimal


class Segment:
    """A rank's file holds the version it has pushed, the version each rank has read, and the data."""

    def __init__(self, group, number, size, dtype):
        self.group, self.number, self.rank, self.others = group, number, group.rank, group.others
        self.layout = np.dtype([("pushed", "i8"), ("read", "i8", group.size), ("data", dtype, (size,))])
        self.version, self.unsent = 0, False
        self.connect()

    def path(self, rank):
        return minimal.FOLDER / f"{self.group.name}.slot.{self.number}.{rank}"

    def connect(self):
        self.path(self.rank).write_bytes(bytes(self.layout.itemsize))
        self.group.barrier()
        self.map_slots()

    def map_slots(self):
        self.slots = [
            np.asarray(np.memmap(self.path(rank), self.layout))[0] for rank in range(self.group.size)
        ]
        self.own = self.slots[self.rank]

    def wait(self, condition):
        minimal.wait_until(condition, self.group.timeout, "another rank")

    def wait_for_readers(self):
        self.wait(lambda: all(self.own["read"][other] >= self.version for other in self.others))

    def wait_for_sender(self, sender):
        slot = self.slots[sender]
        self.wait(lambda: slot["pushed"] > slot["read"][self.rank])

    def acknowledge(self, sender):
        slot = self.slots[sender]
        slot["read"][self.rank] = slot["pushed"]

    @contextmanager
    def storing(self):
        self.wait_for_readers()
        yield self.own["data"]
        self.unsent = True

    def store(self, array, weight=1.0):
        self.wait_for_readers()
        np.multiply(array, weight, out=self.own["data"])
        self.unsent = True

    def push(self):
        if not self.unsent:
            return 0
        self.unsent = False
        self.publish()
        return self.own["data"].nbytes * len(self.others)

    def publish(self):
        self.version += 1
        self.own["pushed"] = self.version

    def add_message(self, total, sender):
        self.wait_for_sender(sender)
        total += self.slots[sender]["data"]
        self.acknowledge(sender)

    def reduce(self, out=None):
        total = self.own["data"].copy()
        for sender in self.others:
            self.add_message(total, sender)
        return len(self.others), 0, np.divide(total, self.group.size, out=out)

    def close(self):
        self.group.barrier()
        self.path(self.rank).unlink()


def group_of(segment_class):
    class Group(minimal.Group):
        def add_segment(self, number, size, dtype="float32"):
            return segment_class(self, number, size, dtype)

    return Group


Group = group_of(Segment)
