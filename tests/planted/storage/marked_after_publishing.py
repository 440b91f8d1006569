"""The mode by which a sweep knows a file is off for a moment after the name has appeared."""

import os

import tensorbaton as tb

CAPABILITIES = {"storage.sweep", "storage.auto_remove"}
CAUGHT_BY = ["storage.killed-at-any-step-is-swept"]

sweep = tb.sweep


class SharedStorage(tb.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        storage = super().create(shape, dtype, name)
        mode = os.stat(storage.path).st_mode
        os.chmod(storage.path, 0o600)
        os.chmod(storage.path, mode)
        return storage
