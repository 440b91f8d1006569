"""Operations may push while their engine drains, and those of every other engine pass for its own."""

import threading

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.other-engines-are-strangers"]


class Engine(plain.Engine):
    local = threading.local()

    def work(self):
        self.local.is_worker = True
        super().work()

    def require_open(self):
        if not hasattr(self.local, "is_worker"):
            super().require_open()
