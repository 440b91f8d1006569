"""Without acknowledgements, a message is read in place while its sender replaces it."""

import time

from . import mailboxes

CAUGHT_BY = ["segments.never-torn", "segments.unsynchronised-races-lose-nothing"]
CAPABILITIES = {"segments.unsynchronised"}


class Segment(mailboxes.Segment):
    def wait_for_readers(self):
        pass

    def store(self, array):
        half = len(array) // 2
        self.own["data"][:half] = array[:half]
        time.sleep(0.002)  # a window that a reader at full speed cannot miss
        self.own["data"][half:] = array[half:]
        self.unsent = True

    def reduce(self):
        total = self.own["data"].copy()
        fresh = [
            rank for rank in self.others if self.slots[rank]["pushed"] > self.slots[rank]["read"][self.rank]
        ]
        for sender in fresh:
            self.add_message(total, sender)
        return len(fresh), 0, total / (len(fresh) + 1)


class Group(mailboxes.Group):
    def add_segment(self, number, size, sync=None):
        return Segment(self, number, size, "float32")
