"""Each segment opens its file once more, and never closes it."""

import os

from . import mailboxes

CAUGHT_BY = ["segments.nothing-left"]


class Segment(mailboxes.Segment):
    def map_slots(self):
        super().map_slots()
        self.descriptor = os.open(self.path(self.rank), os.O_RDONLY)


Group = mailboxes.group_of(Segment)
