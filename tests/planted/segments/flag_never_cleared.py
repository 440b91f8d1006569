"""Any message that a sender has ever pushed counts as new."""

from . import mailboxes

CAUGHT_BY = ["segments.slow-sender", "segments.rounds-in-step"]


class Segment(mailboxes.Segment):
    def wait_for_sender(self, sender):
        self.wait(lambda: self.slots[sender]["pushed"] > 0)

    def wait_for_readers(self):
        pass


Group = mailboxes.group_of(Segment)
