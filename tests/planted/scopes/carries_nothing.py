"""`carry_scopes` returns the function as it is, and `scoped_name` the name."""

import tensorbaton as tb

CAPABILITIES = {"scopes.carry"}
CAUGHT_BY = ["scopes.carry", "scopes.scoped-name"]


name_scope, current_name_scope = tb.name_scope, tb.current_name_scope


def carry_scopes(function):
    return function


def scoped_name(name):
    return name
