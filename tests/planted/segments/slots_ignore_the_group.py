"""Slots are named after the start of the group's name only."""

from minimal import segments as minimal

from . import mailboxes

CAUGHT_BY = ["segments.groups-are-apart"]


class Segment(mailboxes.Segment):
    def path(self, rank):
        return minimal.FOLDER / f"{self.group.name[:19]}.slot.{self.number}.{rank}"


Group = mailboxes.group_of(Segment)
