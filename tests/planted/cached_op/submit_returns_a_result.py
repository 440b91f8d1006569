"""`submit` gives something that only looks like a future."""

from types import SimpleNamespace

from . import sound

CAPABILITIES = sound.CAPABILITIES
CAUGHT_BY = ["cached_op.submit-returns-a-future"]


class CachedOp(sound.CachedOp):
    def submit(self, **inputs):
        return SimpleNamespace(result=super().submit(**inputs).result)
