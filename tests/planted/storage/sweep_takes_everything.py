"""Sweep removes every file, without asking whose it is or whether it is held."""

import os
from pathlib import Path

import tensorbaton as tb

CAPABILITIES = {"storage.auto_remove", "storage.sweep"}
CAUGHT_BY = [
    "storage.sweep-spares-the-living",
    "storage.sweep-spares-foreign-files",
    "storage.churn-survives-kills",
]
FAILS_BY = ["race"]

SharedStorage = tb.SharedStorage


def sweep():
    # Confined to the names of the run that loads it, which its temporary folder is named after.
    check = Path(os.environ["TMPDIR"]).name
    doomed = [
        path
        for path in Path("/dev/shm").glob(f"{check}-*")
        if check.startswith("tb-check-") and path.is_file()
    ]
    for path in doomed:
        path.unlink(missing_ok=True)
    return [path.name for path in doomed]
