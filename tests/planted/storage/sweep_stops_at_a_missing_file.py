"""A file that goes between the listing and the look at it ends the sweep."""

import contextlib
import os
from pathlib import Path

import tensorbaton as tb

CAPABILITIES = {"storage.sweep"}
CAUGHT_BY = ["storage.sweep-outlasts-closes"]

SharedStorage = tb.SharedStorage


def sweep():
    with contextlib.suppress(FileNotFoundError):
        for path in list(Path("/dev/shm").iterdir()):
            os.lstat(path)
        return tb.sweep()
    return []
