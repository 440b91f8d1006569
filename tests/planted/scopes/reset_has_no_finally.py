"""A reset puts the outer prefix back only if its block ends well."""

import contextlib

from . import plain

CAPABILITIES = {"scopes.decorator", "scopes.reset"}
CAUGHT_BY = ["scopes.reset", "scopes.decorator-resets"]
FAILS_BY = ["ValueError"]

_names = plain.Store()


@contextlib.contextmanager
def name_scope(prefix, reset=False):
    outer = _names.get()
    if reset:
        _names.set(())
    with plain.Scope(_names, prefix):
        yield
    _names.set(outer)


def current_name_scope():
    return "".join(f"{scope.value}/" for scope in _names.get())
