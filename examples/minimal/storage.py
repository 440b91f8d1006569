"""The core of shared storage on `mmap`. The name belongs to the handle that created it."""

import contextlib
import mmap
import os
import tempfile
import uuid
import weakref

import numpy as np

FOLDER = "/dev/shm"


class SharedStorage:
    def __init__(self, name, array):
        self.name, self.array = name, array
        self.give_up_name = lambda: None

    @classmethod
    def create(cls, shape, dtype="float32", name=None):
        name = name or cls.new_name()
        nbytes = np.broadcast_to(np.zeros((), dtype), shape).nbytes
        # Built under a temporary name and then linked, so that nobody attaches to half of it.
        with tempfile.NamedTemporaryFile(dir=FOLDER, prefix=f".{name}") as file:
            cls.reserve(file, nbytes)
            storage = cls(name, cls.map(file, dtype).reshape(shape))
            cls.publish(file.name, cls.path_of(name))
        storage.give_up_name = weakref.finalize(storage, cls.remove, cls.path_of(name), os.getpid())
        return storage

    @classmethod
    def attach(cls, name, dtype):
        with open(cls.path_of(name), "r+b") as file:
            return cls(name, cls.map(file, dtype))

    def close(self):
        self.array = None  # the mapping goes with the last array that refers to it
        self.give_up_name()

    @staticmethod
    def new_name():
        return uuid.uuid4().hex

    @staticmethod
    def path_of(name):
        return os.path.join(FOLDER, name)

    @staticmethod
    def reserve(file, nbytes):
        os.posix_fallocate(file.fileno(), 0, nbytes)  # truncate would put off a full disk until a SIGBUS

    @staticmethod
    def map(file, dtype):
        return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype)

    @staticmethod
    def publish(draft, path):
        os.link(draft, path)

    @staticmethod
    def remove(path, creator):
        if os.getpid() == creator:  # a forked copy does not own the name
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
