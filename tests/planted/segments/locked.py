"""A correct base that threads may share: the mailboxes, under a lock that is let go while a call waits."""

import contextlib
import threading

from . import mailboxes

CAPABILITIES = {"segments.threads", "segments.ranks_in_threads"}


class Segment(mailboxes.Segment):
    def connect(self):
        self.lock = threading.Lock()
        super().connect()

    def wait(self, condition):
        while not condition():
            self.wait_unlocked(condition)

    def wait_unlocked(self, condition):
        self.lock.release()
        try:
            super().wait(condition)
        finally:
            self.lock.acquire()

    def store(self, array, weight=1.0):
        with self.lock:
            super().store(array, weight)

    def push(self):
        with self.lock:
            return super().push()

    def wait_for_senders(self):
        slots = [self.slots[sender] for sender in self.others]
        self.wait(lambda: all(slot["pushed"] > slot["read"][self.rank] for slot in slots))

    def reduce(self, out=None):
        with self.lock:
            self.wait_for_senders()
            return super().reduce(out)

    @contextlib.contextmanager
    def storing(self):
        with self.lock, super().storing() as buffer:
            yield buffer


Group = mailboxes.group_of(Segment)
