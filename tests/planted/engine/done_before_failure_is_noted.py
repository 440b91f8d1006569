"""A failed operation is published as finished, and only then is its failure put on the list."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.races-lose-nothing"]
FAILS_BY = ["race"]


class Engine(plain.Engine):
    def run(self, operation):
        try:
            operation.fn()
        except Exception as error:
            operation.failure = error
            return error
        return None

    def work(self):
        for operation in iter(self.ready.get, None):
            error = self.inherited_error(operation) or self.run(operation)
            with self.changed:
                self.finish(operation, error)
                self.wake()
            if hasattr(operation, "failure"):
                self.unreported.append(error)
