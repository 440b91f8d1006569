"""The ring sends to the previous rank."""

from . import wrapped

CAUGHT_BY = ["segments.ring"]
CAPABILITIES = wrapped.CAPABILITIES


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        if settings.get("topology") == "ring":
            settings["topology"] = [self.rank - 1]
        return super().add_segment(number, size, **settings)
