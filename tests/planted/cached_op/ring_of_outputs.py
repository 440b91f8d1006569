"""Hands out views of a ring of output buffers, which comes round after a while."""

import collections

from . import sound

CAUGHT_BY = ["cached_op.outputs-are-the-callers"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.rings = collections.defaultdict(collections.deque)

    def __call__(self, data):
        outputs, ring = super().__call__(data=data), self.rings[data.shape]
        if len(ring) >= 32:
            buffers = ring.popleft()
            for buffer, output in zip(buffers, outputs, strict=True):
                buffer[...] = output
            outputs = buffers
        ring.append(outputs)
        return outputs
