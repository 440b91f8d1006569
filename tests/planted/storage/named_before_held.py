"""A storage has its name a moment before it has a holder, and a sweep can come in between."""

import os

import numpy as np

import tensorbaton as tb

CAPABILITIES = {"storage.sweep"}
CAUGHT_BY = ["storage.racing-threads-lose-nothing"]
FAILS_BY = ["race"]

sweep = tb.sweep


class SharedStorage(tb.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        with super().create(shape, dtype) as draft:
            name = name or f"{draft.name}-named"
            with open(f"/dev/shm/{name}", "xb") as file:
                file.write(np.asarray(draft).tobytes())
                os.fchmod(file.fileno(), os.stat(draft.path).st_mode)
        return cls.attach(name, dtype)
