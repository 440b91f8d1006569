"""Holders are counted, and the last one removes the name, with no lock around the two."""

import collections
import contextlib
import os

import tensorbaton as tb

CAPABILITIES = {"storage.auto_remove"}
CAUGHT_BY = ["storage.racing-threads-lose-nothing"]
FAILS_BY = ["race"]


class SharedStorage(tb.SharedStorage):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        _holders[self.path] += 1

    def close(self):
        _holders[self.path] -= 1
        if _holders[self.path] <= 0:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.path)
        super().close()


_holders = collections.Counter()
