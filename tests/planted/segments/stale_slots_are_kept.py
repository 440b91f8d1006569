"""Slots are kept by number for the next segment, with their counters."""

from . import mailboxes

CAUGHT_BY = ["segments.number-reuse"]


class Segment(mailboxes.Segment):
    def connect(self):
        with self.path(self.rank).open("ab") as file:
            file.truncate(self.layout.itemsize)
        self.group.barrier()
        self.map_slots()
        self.own["read"][:] = 0
        self.group.barrier()

    def close(self):
        self.group.barrier()


Group = mailboxes.group_of(Segment)
