"""map_file ignores `shared`, so writes never reach the file."""

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.mapped-writes-reach-file"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def map_file(cls, path, dtype, size=None, shared=True):
        return super().map_file(path, dtype, size, shared=False)
