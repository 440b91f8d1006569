"""Each rank draws its receivers from the global generator."""

import random

from . import wrapped

CAUGHT_BY = ["segments.random-topology"]
CAPABILITIES = wrapped.CAPABILITIES


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        if settings.get("topology") == "random":
            settings["topology"] = [self.rank + 1, random.randrange(self.size)]
        return super().add_segment(number, size, **settings)
