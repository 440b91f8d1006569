"""A correct base with every capability: the reference behind wrappers, whose methods a bug can override."""

import tensorbaton as tb

CAPABILITIES = {claim for claim in tb.CAPABILITIES if claim.startswith("segments.")}


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.inner.__exit__(*error)


class Segment(Wrapper):
    def __init__(self, inner, group):
        super().__init__(inner)
        self.group = group


class Group(Wrapper):
    segment_class = Segment

    @classmethod
    def join(cls, name, rank, size, timeout=300):
        return cls(tb.Group.join(name, rank, size, timeout))

    def add_segment(self, number, size, **settings):
        return self.segment_class(self.inner.add_segment(number, size, **settings), self)


def group_of(segment_class):
    return type("Group", (Group,), {"segment_class": segment_class})
