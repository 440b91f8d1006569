"""An `add_segment` that timed out keeps its number."""

from . import wrapped

CAPABILITIES = wrapped.CAPABILITIES
CAUGHT_BY = ["segments.adding-resumes"]
FAILS_BY = ["ValueError"]


class Group(wrapped.Group):
    numbers = ()

    def add_segment(self, number, size, **settings):
        if number in self.numbers:
            raise ValueError("the number is taken")
        self.numbers += (number,)
        return super().add_segment(number, size, **settings)
