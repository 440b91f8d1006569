"""Sweep trusts a count of holders, which a killed one never lowers."""

import tensorbaton as tb

CAPABILITIES = {"storage.auto_remove", "storage.sweep"}
CAUGHT_BY = ["storage.sweep-removes-orphans"]

SharedStorage = tb.SharedStorage


def sweep():
    return []
