"""Attach opens with O_CREAT, and leaves an empty file when the name is missing."""

from minimal import storage as minimal

CAUGHT_BY = ["storage.missing-name-leaves-nothing"]


class SharedStorage(minimal.SharedStorage):
    @classmethod
    def attach(cls, name, dtype):
        with open(cls.path_of(name), "a+b") as file:
            return cls(name, cls.map(file, dtype))
