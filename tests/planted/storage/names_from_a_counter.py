"""Names come from a counter, which a forked process repeats."""

import itertools
import uuid

from minimal import storage as minimal

CAUGHT_BY = ["storage.unnamed-storages-are-distinct"]
FAILS_BY = ["FileExistsError"]


class SharedStorage(minimal.SharedStorage):
    prefix, numbers = uuid.uuid4().hex, itertools.count()

    @classmethod
    def new_name(cls):
        return f"{cls.prefix}-{next(cls.numbers)}"
