"""A hit in the plan cache takes no lock, so the plan can go before it is marked as used."""

import threading
from collections import OrderedDict

from . import sound

CAUGHT_BY = ["cached_op.calls-race-an-eviction"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.plans, self.lock = OrderedDict(), threading.Lock()

    def __call__(self, data):
        if data.shape in self.plans:
            self.plans.move_to_end(data.shape)
        else:
            with self.lock:
                self.plans[data.shape] = None
                if len(self.plans) > 50:
                    self.plans.popitem(last=False)
        return super().__call__(data=data)
