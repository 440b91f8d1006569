"""A create sweeps only once, and a forked child takes its parent's sweep for its own."""

import functools
import os
from pathlib import Path

import psutil

from minimal import storage as minimal

CAPABILITIES = {"storage.self_cleaning"}
CAUGHT_BY = ["storage.forked-worker-cleans-too"]


@functools.cache
def sweep_once():
    for path in Path("/dev/shm").glob(f"{Path(os.environ['TMPDIR']).name}-*"):
        if not psutil.pid_exists(int(path.name.split("-")[-2])):  # its creator's, in the suite's names
            path.unlink()


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        sweep_once()
        return super().create(shape, dtype, name)
