"""A wait goes on if the lost rank is not one of its neighbours."""

import threading

import tensorbaton as tb

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.loss-reaches-every-rank"]
FAILS_BY = ["hang"]


class Segment(wrapped.Segment):
    def call(self, method, *arguments):
        try:
            return method(*arguments)
        except tb.PeerLost as error:
            if error.rank not in (*self.info.send_to, *self.info.receive_from):
                threading.Event().wait(self.group.timeout)
            raise

    def store(self, array):
        self.call(self.inner.store, array)

    def reduce(self):
        return self.call(self.inner.reduce)


Group = wrapped.group_of(Segment)
