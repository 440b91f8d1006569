"""One reader's acknowledgement is taken for all."""

from . import mailboxes

CAUGHT_BY = ["segments.slow-reader"]


class Segment(mailboxes.Segment):
    def wait_for_readers(self):
        self.wait(
            lambda: not self.others or any(self.own["read"][other] >= self.version for other in self.others)
        )


Group = mailboxes.group_of(Segment)
