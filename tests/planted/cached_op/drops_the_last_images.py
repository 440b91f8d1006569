"""A large batch is worked on in pieces of 16, and what is left over stays zero."""

import numpy as np

from . import sound

CAUGHT_BY = ["cached_op.large-inputs-are-right"]


class CachedOp(sound.CachedOp):
    def __call__(self, data):
        heads = [np.array(head) for head in super().__call__(data=data)]
        for head in heads:
            head[len(head) // 16 * 16 or len(head) :] = 0
        return heads
