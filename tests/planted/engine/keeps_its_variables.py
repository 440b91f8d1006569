"""Every variable stays in a list of the engine's."""

from . import plain

CAPABILITIES = plain.CAPABILITIES
CAUGHT_BY = ["engine.calls-leave-nothing-behind"]


class Engine(plain.Engine):
    def variable(self):
        vars(self).setdefault("made", []).append(variable := super().variable())
        return variable
