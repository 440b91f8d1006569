"""The decorator covers the call that makes a coroutine or generator, not its body."""

import contextlib

from . import plain

CAPABILITIES = {"scopes.decorator", "scopes.resumed_bodies"}
CAUGHT_BY = [
    "scopes.decorates-coroutines",
    "scopes.decorates-generators",
    "scopes.decorates-async-generators",
]


class Scope(plain.Scope, contextlib.ContextDecorator):
    pass


globals().update(plain.build(scope=Scope))
