"""Prepares its weights in place at the first call, which two threads can both take for theirs."""

from . import sound

CAUGHT_BY = ["cached_op.racing-calls-are-right"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.params = {name: array / 2 for name, array in self.params.items()}
        self.prepared = False

    def __call__(self, **inputs):
        if not self.prepared:
            self.params, self.prepared = {name: array * 2 for name, array in self.params.items()}, True
        return super().__call__(**inputs)
