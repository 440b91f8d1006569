"""A barrier that timed out stays counted, and its repetition counts again."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.barrier-resumes"]
FAILS_BY = ["hang"]


class Group(wrapped.Group):
    owed = 0

    def barrier(self):
        self.owed += 1
        while self.owed:
            self.inner.barrier()
            self.owed -= 1
