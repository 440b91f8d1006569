"""Messages of different ranges stay in the inbox, so every later round is refused too."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.refused-round-is-over"]
FAILS_BY = ["ValueError"]


class Segment(wrapped.Segment):
    refusal = None

    def reduce(self, out=None):
        try:
            result = self.inner.reduce(out)
        except ValueError as error:
            self.refusal = error
        if self.refusal:
            raise self.refusal
        return result


Group = wrapped.group_of(Segment)
