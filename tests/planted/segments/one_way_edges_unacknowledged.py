"""Acknowledgements are left out on a ring, as if a reduce implied them."""

import time

from . import wrapped

CAUGHT_BY = ["segments.one-way-edges"]
CAPABILITIES = wrapped.CAPABILITIES


class Segment(wrapped.Segment):
    def reduce(self, out=None):
        while not (result := self.inner.reduce(out))[0] and self.info.receive_from:
            time.sleep(0.001)
        return result


class Group(wrapped.Group):
    segment_class = Segment

    def add_segment(self, number, size, **settings):
        if settings.get("topology") == "ring":
            settings["sync"] = "none"
        return super().add_segment(number, size, **settings)
