"""Rank 0 clears every slot when it arrives, without the others waiting for that."""

from . import mailboxes

CAUGHT_BY = ["segments.late-arrival"]


class Segment(mailboxes.Segment):
    def connect(self):
        for rank in range(self.group.size):
            with self.path(rank).open("ab") as file:
                file.truncate(self.layout.itemsize)
        self.map_slots()
        if self.rank == 0:
            for slot in self.slots:
                slot["data"][:] = 0


Group = mailboxes.group_of(Segment)
