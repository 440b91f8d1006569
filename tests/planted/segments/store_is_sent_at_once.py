"""A store is visible to the others without a push."""

from . import mailboxes

CAUGHT_BY = ["segments.last-store-is-sent"]


class Segment(mailboxes.Segment):
    def store(self, array, weight=1.0):
        super().store(array, weight)
        self.publish()
        self.unsent = False


Group = mailboxes.group_of(Segment)
