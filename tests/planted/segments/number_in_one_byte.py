"""A segment's own buffer is found by its number cut to 8 bits, so 99 and 355 share one."""

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.several-at-once"]

BUFFERS = {}


class Segment(minimal.Segment):
    def __init__(self, group, number, size, dtype):
        super().__init__(group, number, size, dtype)
        self.own = BUFFERS.setdefault((number & 0xFF, size, dtype), self.own)


Group = mailboxes.group_of(Segment)
