"""The barrier's marks stay, so only its first use waits."""

from minimal import segments as minimal

CAUGHT_BY = ["segments.barrier"]


class Group(minimal.Group):
    def barrier(self):
        self.path("barrier", self.rank, "all").touch()
        for other in self.others:
            minimal.wait_until(self.path("barrier", other, "all").exists, self.timeout, "the barrier")
