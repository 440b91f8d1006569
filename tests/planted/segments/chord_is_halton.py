"""The chord gets Halton's offsets."""

from . import wrapped

CAUGHT_BY = ["segments.topologies"]
CAPABILITIES = wrapped.CAPABILITIES


class Group(wrapped.Group):
    def add_segment(self, number, size, **settings):
        if settings.get("topology") == "chord":
            settings["topology"] = "halton"
        return super().add_segment(number, size, **settings)
