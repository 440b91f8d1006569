"""A variable that is both read and written is dropped from the wrong list."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.read-and-written"]


class Engine(plain.Engine):
    def describe(self, fn, reads, writes):
        return plain.Operation(fn, list(set(reads)), list(set(writes) - set(reads)))
