"""A push with no new store sends the old one again."""

from . import mailboxes

CAUGHT_BY = ["segments.push-once"]


class Segment(mailboxes.Segment):
    def push(self):
        self.publish()
        return self.own["data"].nbytes * len(self.others)


Group = mailboxes.group_of(Segment)
