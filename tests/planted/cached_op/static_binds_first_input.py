"""With static_shape, binds its plan to the first input and not to a buffer that each call fills."""

from . import sound

CAUGHT_BY = ["cached_op.flags-change-no-result"]
CAPABILITIES = {"cached_op.static"}


class CachedOp(sound.CachedOp):
    bound = None

    def __call__(self, **inputs):
        if self.static_shape:
            inputs = self.bound = self.bound or inputs
        return super().__call__(**inputs)
