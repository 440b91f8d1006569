"""A reduce that times out has already used the messages that had come."""

from . import mailboxes

CAUGHT_BY = ["segments.timeout-consumes-nothing"]
CAPABILITIES = {"segments.timeout"}


class Segment(mailboxes.Segment):
    def add_message(self, total, sender):
        if sender not in self.done:
            super().add_message(total, sender)
            self.done.add(sender)

    def reduce(self, out=None):
        result = super().reduce(out)
        self.done.clear()
        return result

    def connect(self):
        self.done = set()
        super().connect()


Group = mailboxes.group_of(Segment)
