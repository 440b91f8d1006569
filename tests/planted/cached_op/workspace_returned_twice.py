"""A call that fails puts its workspace back in the pool twice."""

from . import sound

CAUGHT_BY = ["cached_op.calls-race-after-a-bad-one"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def set_up(self):
        self.idle = [{} for _ in range(64)]

    def __call__(self, **inputs):
        workspace = self.idle.pop()
        try:
            workspace.clear()
            workspace.update(self.params | inputs)
            return self.evaluate(workspace)
        except Exception:
            self.idle.append(workspace)
            raise
        finally:
            self.idle.append(workspace)
