"""Of the operations that are ready, the newest gets the next worker."""

import queue

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.later-pushes-starve-nothing"]
FAILS_BY = ["hang"]


class Engine(plain.Engine):
    ready_class = queue.LifoQueue
