"""Marks are kept by a variable's address, which a later variable takes over."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.new-variables-are-clean"]


class Engine(plain.Engine):
    def __init__(self, workers=4):
        self.marks = {}
        super().__init__(workers)

    def finish(self, operation, error):
        if error is not None:
            self.marks.update(dict.fromkeys(map(id, operation.writes), error))
        super().finish(operation, error)
        operation.writes = []

    def inherited_error(self, operation):
        return next((self.marks[id(one)] for one in operation.variables if id(one) in self.marks), None)
