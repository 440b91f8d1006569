"""An operation that calls `sys.exit` ends its worker."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.exit-in-an-operation"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    caught = Exception
