"""Sweep trusts a count of holders, which a killed one never lowers."""

# Not the reference's storage, which any other program's sweep of a shared /dev/shm would remove.
from minimal import storage as minimal

CAPABILITIES = {"storage.sweep"}
CAUGHT_BY = ["storage.sweep-removes-orphans"]

SharedStorage = minimal.SharedStorage


def sweep():
    return []
