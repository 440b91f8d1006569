"""Bounds its plan cache without a lock, so a plan can go between the test for it and its use."""

from . import sound

CAUGHT_BY = ["cached_op.racing-calls-are-right"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.plans = {}

    def __call__(self, data):
        if data.shape not in self.plans:
            if len(self.plans) >= 4:
                del self.plans[next(iter(self.plans))]
            self.plans[data.shape] = data.shape
        outputs = super().__call__(data=data)
        return [output[: self.plans[data.shape][0]] for output in outputs]
