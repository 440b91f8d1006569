"""All generators of one decorated function run in one context."""

import contextvars

from . import plain

CAPABILITIES = {"scopes.decorator", "scopes.resumed_bodies"}
CAUGHT_BY = ["scopes.decorated-generators-take-turns"]


class Scope(plain.Scope):
    def __call__(self, function):
        context = contextvars.copy_context()
        context.run(self.__enter__)

        def items(*arguments):
            generator, sent = function(*arguments), None
            try:
                while True:
                    sent = yield context.run(generator.send, sent)
            finally:
                context.run(generator.close)

        return items


globals().update(plain.build(scope=Scope))
