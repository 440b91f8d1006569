"""The workers are not daemons, and nothing stops them when the program ends."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.exit-with-work-pending"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    daemon = False
