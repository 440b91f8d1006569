"""A rank that leaves its group removes what it has sent, read or not."""

from minimal import segments as minimal

CAUGHT_BY = ["segments.races-match-the-manual"]
FAILS_BY = ["hang"]


class Group(minimal.Group):
    def close(self):
        for other in self.others:
            self.path("barrier", self.rank, other).unlink(missing_ok=True)
