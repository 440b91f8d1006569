import collections
import dataclasses
import itertools
import queue
import re
import threading

import numpy as np
import pytest
from racy.common import lock_if

from tensorbaton_conformance import linearizable
from tensorbaton_conformance.histories.classes import NotLinearizable


@pytest.fixture(autouse=True)
def _few_schedules(request, monkeypatch):
    monkeypatch.setattr(request.config.option, "tb_schedules", None if "caught" in request.node.name else 120)
    monkeypatch.setattr(request.config, "cache", None, raising=False)


class Cache:
    def __init__(self, locked):
        self._lock, self._items = lock_if(locked), collections.OrderedDict()

    def put(self, key, value):
        with self._lock:
            self._items[key] = value
            while len(self._items) > 2:
                self._items.popitem(last=False)

    def get(self, key):
        with self._lock:
            if key in self._items:
                self._items.move_to_end(key)
            return self._items.get(key)

    @property
    def size(self):
        with self._lock:
            return len(self._items)


CACHE_CALLS = {"put": [(1, "a"), (2, "b"), (3, "c")], "get": [(1,), (2,)], "size": [()]}


class Weights:
    def __init__(self, locked):
        self._lock, self._values = lock_if(locked), np.zeros(4)

    def load(self, values):
        with self._lock:
            self._values[:] = values

    def read(self):
        with self._lock:
            return self._values.copy()


class Mailbox:
    def __init__(self, right):
        self._right, self._changed, self._items = right, threading.Condition(), []

    def put(self, item):
        with self._changed:
            self._items.append(item)
            self._changed.notify()

    def get(self):
        empty = not self._items
        with self._changed:
            while (not self._items) if self._right else (empty or not self._items):
                self._changed.wait()
                empty = False
            return self._items.pop(0)


CLASSES = {
    "cache": (Cache, CACHE_CALLS, "explains these results"),
    "arrays": (
        Weights,
        {"load": [(np.ones(4),), (np.full(4, np.nan),)], "read": [()]},
        "explains these results",
    ),
    "waits": (Mailbox, {"put": [(1,), (2,)], "get": [()]}, "why these calls wait for ever"),
}


@pytest.mark.parametrize(("kind", "calls", "message"), CLASSES.values(), ids=CLASSES)
def test_a_wrong_class_is_caught_with_a_short_program(kind, calls, message):
    with pytest.raises(NotLinearizable, match=message) as caught:
        linearizable(lambda: kind(False), calls)
    assert len(re.findall(rf"\b({'|'.join(calls)})\(", str(caught.value).split("\n\n")[1])) <= 5


@pytest.mark.parametrize(("kind", "calls", "message"), CLASSES.values(), ids=CLASSES)
def test_a_right_class_passes(kind, calls, message):
    linearizable(lambda: kind(True), calls)


def test_calls_that_block_time_out_or_raise_pass():
    linearizable(
        lambda: queue.Queue(1), {"put": [(1,), (2, True, 3600)], "get": [(), (False,)], "qsize": [()]}
    )


def test_a_model_of_another_class_is_caught_disagreeing():
    calls = {"put": [(1,), (2,)], "get_nowait": [()]}
    with pytest.raises(NotLinearizable):
        linearizable(queue.LifoQueue, calls, model=queue.Queue)


@pytest.mark.parametrize("eq", [True, False])
def test_results_with_slots_are_caught_differing(eq):
    box = dataclasses.make_dataclass("Box", ["value"], slots=True, eq=eq)

    class Source:
        def __init__(self, value):
            self.read = lambda: box(value)

    with pytest.raises(NotLinearizable):
        linearizable(lambda: Source(1), {"read": [()]}, model=lambda: Source(2))


def test_an_async_method_behind_a_plain_one_is_refused():
    class Wrapped:
        async def _get(self):
            pass

        def get(self):
            return self._get()

    with pytest.raises(TypeError, match="get is async"):
        linearizable(Wrapped, {"get": [()]})


def test_results_that_never_repeat_are_caught_and_no_race():
    numbers = itertools.count()
    with pytest.raises(ValueError, match="after the same calls in one thread"):
        linearizable(lambda: numbers, {"__next__": [()]})


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ({}, "calls must map"),
        ({"get": []}, "no arguments"),
        ({"get": [1]}, "must be tuples"),
        ({"get": [(1, 2)]}, "cannot be called with"),
        ({"fetch": [(1,)]}, "no attribute 'fetch'"),
    ],
)
def test_bad_calls_are_refused(calls, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        linearizable(lambda: Cache(True), calls)
