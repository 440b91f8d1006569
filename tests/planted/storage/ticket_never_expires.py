"""Sending takes a reference that only the receiver gives back, so an unread message leaks for good."""

import os
from multiprocessing.reduction import ForkingPickler

import tensorbaton as tb

CAPABILITIES = {"storage.transfer", "storage.auto_remove", "storage.sweep"}
CAUGHT_BY = ["storage.unreceived-storage-is-removed"]

sweep = tb.sweep


class SharedStorage(tb.SharedStorage):
    pass


def send(storage):
    os.link(storage.path, ticket := f"{storage.path}-{os.urandom(4).hex()}")
    return receive, (ticket, storage.name, storage.dtype, storage.shape)


def receive(ticket, name, dtype, shape):
    storage = SharedStorage.attach(name, dtype)
    storage._array, storage.shape = storage.view(shape), shape
    os.unlink(ticket)
    return storage


ForkingPickler.register(SharedStorage, send)
