"""A dict's values are taken in its own order, and a map keeps no name of its own."""

import tensorbaton as tb

CAPABILITIES = {"staging.names", "staging.placement"}
CAUGHT_BY = ["staging.names-decide-places", "staging.name-is-shown"]


class StagingMap(tb.StagingMap):
    def __init__(self, dtypes, names=None, name=None, **options):
        super().__init__(dtypes, names=names, **options)
        self.places = names

    def put(self, key, values):
        super().put(key, dict(zip(self.places, values.values(), strict=True)) if self.places else values)
