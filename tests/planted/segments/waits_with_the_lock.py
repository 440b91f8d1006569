"""A call keeps the segment's lock while it waits."""

from . import locked, mailboxes

CAPABILITIES = locked.CAPABILITIES
CAUGHT_BY = ["segments.waiting-call-lets-threads-in"]
FAILS_BY = ["hang"]


class Segment(locked.Segment):
    wait = mailboxes.Segment.wait


Group = mailboxes.group_of(Segment)
