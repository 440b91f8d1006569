"""An attach keeps the dtype of most storages, whatever it is told."""

import tensorbaton as tb

CAPABILITIES = {"storage.raw_file"}
CAUGHT_BY = ["storage.attach-names-the-dtype"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        return super().attach(name, "float32")
