"""A name that is not there raises another class."""

import tensorbaton as tb

CAUGHT_BY = ["storage.missing-name-raises"]


class SharedStorage(tb.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        try:
            return super().attach(name, dtype)
        except FileNotFoundError:
            raise KeyError(name) from None
