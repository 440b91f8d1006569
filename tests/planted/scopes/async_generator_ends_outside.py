"""A decorated async generator is in its scope when it is asked for an item, but not when it is closed."""

import contextlib
import inspect

from . import plain

CAPABILITIES = {"scopes.decorator", "scopes.resumed_bodies"}
CAUGHT_BY = ["scopes.async-bodies-end-in-scope"]


class Scope(plain.Scope):
    def __call__(self, function):
        if not inspect.isasyncgenfunction(function):
            raise TypeError("only for async generators")

        async def items():
            async with contextlib.aclosing(function()) as generator:
                while True:
                    with self:
                        item = await anext(generator, self)
                    if item is self:
                        return
                    yield item

        return items


globals().update(plain.build(scope=Scope))
