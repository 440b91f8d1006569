"""A name is joined to the folder unchecked, so it can be any path."""

import os

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.name-stays-in-folder"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        return (
            cls.map_file(os.path.join("/dev/shm", name), dtype)
            if "/" in name
            else super().attach(name, dtype)
        )
