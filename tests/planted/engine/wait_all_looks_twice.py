"""`wait_all` looks once more for what the operations have pushed, and not again."""

from . import plain

CAUGHT_BY = ["engine.wait-all-covers-descendants"]


class Engine(plain.Engine):
    def wait_all(self):
        super().wait_all()
        super().wait_all()
