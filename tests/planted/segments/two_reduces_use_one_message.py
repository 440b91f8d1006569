"""A reduce that has waited does not look again, though another thread may have used the message."""

from . import locked, mailboxes

CAPABILITIES = locked.CAPABILITIES
CAUGHT_BY = ["segments.threads-share-a-segment"]
FAILS_BY = ["race"]


class Segment(locked.Segment):
    def wait_for_sender(self, sender):
        pass

    def wait_for_senders(self):
        slots = [self.slots[sender] for sender in self.others]
        self.wait_unlocked(lambda: all(slot["pushed"] > slot["read"][self.rank] for slot in slots))


Group = mailboxes.group_of(Segment)
