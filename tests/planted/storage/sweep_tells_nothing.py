"""A sweep does its work and returns no names."""

import tensorbaton as tb

CAPABILITIES = {"storage.sweep"}
CAUGHT_BY = ["storage.sweep-returns-names"]


SharedStorage = tb.SharedStorage


def sweep():
    tb.sweep()
    return []
