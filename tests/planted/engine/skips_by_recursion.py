"""Each skipped operation skips the next from within, so a long chain overflows the stack."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.failure-skips-a-long-chain"]
FAILS_BY = ["RecursionError"]


class Engine(plain.Engine):
    def dispatch(self, operations):
        for operation in operations:
            if not operation.dispatched and self.may_start(operation):
                if error := self.inherited_error(operation):
                    self.finish(operation, error)
                    return
                super().dispatch([operation])
