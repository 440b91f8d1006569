"""map_file ignores `shared`, so private writes change the file."""

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.private-mapping-leaves-file"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def map_file(cls, path, dtype, size=None, shared=True):
        return super().map_file(path, dtype, size, shared=True)
