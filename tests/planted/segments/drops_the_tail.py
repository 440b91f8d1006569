"""The arithmetic goes in blocks and forgets the last, shorter one."""

from . import mailboxes

CAUGHT_BY = ["segments.any-size"]


class Segment(mailboxes.Segment):
    def add_message(self, total, sender):
        self.wait_for_sender(sender)
        whole = len(total) // 65536 * 65536 or len(total)
        total[:whole] += self.slots[sender]["data"][:whole]
        self.acknowledge(sender)


Group = mailboxes.group_of(Segment)
