"""Keys its plans by the number of elements, so a portrait image gets the plan of a landscape one."""

from . import sound

CAUGHT_BY = ["cached_op.shapes-may-change"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.plans = {}

    def __call__(self, data):
        return super().__call__(data=data.reshape(self.plans.setdefault(data.size, data.shape)))
