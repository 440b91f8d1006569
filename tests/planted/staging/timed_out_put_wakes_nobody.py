"""Puts wait in line, and one that times out leaves it without telling the next."""

from . import puts_wait_in_line

CAPABILITIES = {"staging.timeout", "staging.memory_limit"}
CAUGHT_BY = ["staging.timed-out-put-holds-nobody-up"]
FAILS_BY = ["hang"]


class StagingMap(puts_wait_in_line.StagingMap):
    def tell_the_next(self):
        pass
