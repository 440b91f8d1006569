"""Holders are counted within a process, so the first process to close removes the name."""

import contextlib
import os

import tensorbaton as tb

CAPABILITIES = {"storage.auto_remove"}
CAUGHT_BY = ["storage.forked-close-keeps-name"]


class SharedStorage(tb.SharedStorage):
    def close(self):
        with contextlib.suppress(FileNotFoundError):
            if os.getpid() != self.opened_in:
                os.unlink(self.path)
        super().close()

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.opened_in = os.getpid()
