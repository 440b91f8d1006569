"""A decorated generator is run inside one `with` block, which stays open while its consumer runs."""

from . import plain

CAPABILITIES = {"scopes.decorator"}
CAUGHT_BY = ["scopes.suspended-body-leaks-nothing"]


class Scope(plain.Scope):
    def __call__(self, generator):
        def decorated():
            with self:
                yield from generator()

        return decorated


globals().update(plain.build(scope=Scope))
