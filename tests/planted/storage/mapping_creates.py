"""map_file opens with O_CREAT before it knows that there is a size."""

import os

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.missing-file-leaves-nothing"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def map_file(cls, path, dtype, size=None, shared=True):
        os.close(os.open(path, os.O_CREAT))
        return super().map_file(path, dtype, size, shared)
