"""The count of holders is read and written back in two steps, so two closes can lower it by one."""

import collections

import tensorbaton as tb

CAPABILITIES = {"storage.auto_remove"}
CAUGHT_BY = ["storage.racing-threads-lose-nothing"]
FAILS_BY = ["race"]

_holders = collections.Counter()
_kept = collections.defaultdict(list)


class SharedStorage(tb.SharedStorage):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        _holders[self.path] += 1
        _kept[self.path].append(self.array)

    def close(self):
        left = _holders[self.path] - 1
        _holders[self.path] = left
        if not left:
            del _kept[self.path]
        super().close()
