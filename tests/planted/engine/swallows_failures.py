"""A worker survives an exception by ignoring it."""

import contextlib

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = [
    "engine.wait-raises-failure",
    "engine.failure-wakes-every-waiter",
    "engine.wait-all-raises-failure",
]


class Engine(plain.Engine):
    def run(self, operation):
        with contextlib.suppress(Exception):
            operation.fn()
