"""A file that goes between the listing and the look at it ends the sweep."""

import contextlib
import os
from pathlib import Path

import psutil

from minimal import storage as minimal

CAPABILITIES = {"storage.sweep"}
CAUGHT_BY = ["storage.sweep-outlasts-closes"]

SharedStorage = minimal.SharedStorage  # whose files no other test's sweep takes


def sweep():
    removed, check = [], Path(os.environ["TMPDIR"]).name
    with contextlib.suppress(FileNotFoundError):
        for path in list(Path("/dev/shm").glob(f"{check}-*")):
            path.lstat()
            if not psutil.pid_exists(int(path.name.split("-")[-2])):  # its creator's, in the suite's names
                path.unlink()
                removed.append(path.name)
    return removed
