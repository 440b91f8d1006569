"""A decorated generator is passed on with a loop, which loses what is thrown in and what it returns."""

import tensorbaton as tb
from tensorbaton import current_name_scope as current_name_scope

CAPABILITIES = {"scopes.decorator", "scopes.resumed_bodies"}
CAUGHT_BY = ["scopes.decorated-generators-end-in-scope"]


class name_scope(tb.name_scope):  # noqa: N801
    def __call__(self, function):
        decorated = super().__call__(function)

        def items(*arguments):
            for item in decorated(*arguments):  # noqa: UP028
                yield item

        return items
