"""Outside any scope there seems to be nothing to carry, so the function is left as it is."""

import tensorbaton as tb
from tensorbaton import current_device as current_device
from tensorbaton import current_name_scope as current_name_scope
from tensorbaton import device_scope as device_scope
from tensorbaton import name_scope as name_scope

CAPABILITIES = {"scopes.carry"}
CAUGHT_BY = ["scopes.carry-hides-the-callers-scopes"]


def carry_scopes(function):
    return tb.carry_scopes(function) if current_name_scope() or current_device() else function
