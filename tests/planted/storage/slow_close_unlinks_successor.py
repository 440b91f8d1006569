"""The last to let go removes the name, without looking whether it still leads to the file that it locked."""

import contextlib
import fcntl
import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.slow-close-spares-successor"]
FAILS_BY = ["race"]


class SharedStorage(minimal.SharedStorage):
    def __init__(self, name, array):
        super().__init__(name, array)
        self.hold = None

    def held(self):
        self.hold = open(self.path_of(self.name), "rb")  # noqa: SIM115
        fcntl.flock(self.hold, fcntl.LOCK_SH)
        return self

    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        storage = super().create(shape, dtype, name)
        storage.give_up_name.detach()
        return storage.held()

    @classmethod
    def attach(cls, name, dtype):
        return super().attach(name, dtype).held()

    def close(self):
        self.hold.close()
        with contextlib.suppress(OSError), open(self.path_of(self.name), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(file.name)
