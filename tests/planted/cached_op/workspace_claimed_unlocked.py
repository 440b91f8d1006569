"""With static_alloc, tests whether the kept workspace is free and then claims it, with no lock."""

from . import sound

CAUGHT_BY = ["cached_op.racing-calls-are-right"]
FAILS_BY = ["race"]
CAPABILITIES = {"cached_op.static"}


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.kept, self.busy = {}, False

    def __call__(self, **inputs):
        if not self.static_alloc or self.busy:
            return super().__call__(**inputs)
        self.kept.update(self.params | inputs)
        self.busy = True
        try:
            return self.evaluate(self.kept)
        finally:
            self.busy = False
