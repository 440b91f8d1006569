"""Segment numbers are cut to 8 bits, so 99 and 355 share their slots."""

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.several-at-once"]


class Segment(mailboxes.Segment):
    def path(self, rank):
        return minimal.FOLDER / f"{self.group.name}.slot.{self.number & 0xFF}.{rank}"


Group = mailboxes.group_of(Segment)
