"""Both kinds share one record, and a name scope makes a new one without the device."""

import contextlib

from minimal import scopes as correct

CAUGHT_BY = ["scopes.kinds-are-independent"]


@contextlib.contextmanager
def name_scope(prefix):
    with correct.name_scope(prefix), correct.device_scope(None):
        yield


current_name_scope, current_device = correct.current_name_scope, correct.current_device
device_scope = correct.device_scope
