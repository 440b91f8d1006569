"""A correct map with most capabilities, unlike the reference in design: one condition, and no fairness."""

import threading

import numpy as np

CAPABILITIES = {
    f"staging.{name}"
    for name in "keyed ordered partial shapes memory_limit clear copies handover timeout close".split()  # noqa: SIM905
}


class StagingMap:
    def __init__(self, dtypes, shapes=None, ordered=False, capacity=0, memory_limit=0):
        self.dtypes, self.shapes = dtypes, shapes or [None] * len(dtypes)
        self.ordered, self.capacity, self.memory_limit = ordered, capacity, memory_limit
        self.complete, self.incomplete, self.used = {}, {}, 0
        self.inboxes = []  # a (key, dict to fill) for each whole get that waits for a key
        self.closed, self.error = False, None
        self.changed = threading.Condition()

    def wait_for(self, ready, timeout):
        if not self.changed.wait_for(ready, timeout):
            raise TimeoutError

    def wake(self):
        self.changed.notify_all()

    def weigh(self, parts):
        return sum(array.nbytes for array in parts.values())

    def convert(self, position, value):
        array = np.array(value)
        shape = array.shape if self.shapes[position] is None else self.shapes[position]
        if array.dtype != self.dtypes[position] or len(shape) != array.ndim:
            raise ValueError("wrong dtype or rank")
        if any(wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)):
            raise ValueError("wrong shape")
        return array

    def refuse_bad_put(self, key, parts):
        earlier = self.incomplete.get(key, {})
        if self.closed:
            raise RuntimeError("closed")
        if key in self.complete or earlier.keys() & parts.keys():
            raise ValueError("already there")
        if self.weigh(earlier | parts) > self.memory_limit > 0:
            raise ValueError("can never fit")

    def has_room(self, key, parts):
        completes = len(self.incomplete.get(key, {})) + len(parts) == len(self.dtypes)
        if completes and len(self.complete) >= self.capacity > 0:
            return False
        return not self.used + self.weigh(parts) > self.memory_limit > 0

    def inbox_for(self, key, parts):
        empty = (inbox for wanted, inbox in self.inboxes if wanted == key and not inbox)
        return next(empty, None) if len(parts) == len(self.dtypes) else None

    def may_put(self, key, parts):
        self.refuse_bad_put(key, parts)
        return self.has_room(key, parts) or self.inbox_for(key, parts) is not None

    def hand_over(self, key, parts):
        self.inbox_for(key, parts).update(parts)

    def store(self, key, parts):
        self.used += self.weigh(parts)
        parts = self.incomplete.pop(key, {}) | parts
        (self.complete if len(parts) == len(self.dtypes) else self.incomplete)[key] = parts

    def parts(self, values, indices):
        pairs = zip(indices or range(len(self.dtypes)), values, strict=True)
        return {position: self.convert(position, value) for position, value in pairs}

    def put(self, key, values, indices=None, timeout=None):
        parts = self.parts(values, indices)
        with self.changed:
            self.wait_for(lambda: self.may_put(key, parts), timeout)
            (self.store if self.has_room(key, parts) else self.hand_over)(key, parts)
            self.wake()

    def find(self, key):
        if key is None and self.complete:
            return min(self.complete) if self.ordered else next(iter(self.complete))
        return key if key in self.complete else None

    def may_read(self, key):
        if self.find(key) is None and self.closed:
            raise self.error or RuntimeError("closed")
        return self.find(key) is not None

    def read(self, key, indices):
        try:
            return {at: self.complete[key][at] for at in indices or range(len(self.dtypes))}
        except KeyError:
            raise ValueError("already taken") from None

    def take(self, key, indices):
        parts = self.read(key, indices)
        self.used -= self.weigh(parts)
        self.complete[key] = {at: array for at, array in self.complete[key].items() if at not in parts}
        if not self.complete[key]:
            del self.complete[key]
        self.wake()
        return list(parts.values())

    def withdraw(self, inbox):
        self.inboxes = [pair for pair in self.inboxes if pair[1] is not inbox]

    def get(self, key=None, indices=None, timeout=None):
        inbox = {}
        with self.changed:
            if key is not None and indices is None and key not in self.complete:
                self.inboxes.append((key, inbox))
                self.wake()
            try:
                self.wait_for(lambda: inbox or self.may_read(key), timeout)
            finally:
                self.withdraw(inbox)
            if inbox:
                return key, [inbox[at] for at in sorted(inbox)]
            key = self.find(key)
            return key, self.take(key, indices)

    def peek(self, key, indices=None, timeout=None):
        with self.changed:
            self.wait_for(lambda: self.may_read(key), timeout)
            return [array.copy() for array in self.read(key, indices).values()]

    def size(self):
        with self.changed:
            return len(self.complete)

    def incomplete_size(self):
        with self.changed:
            return len(self.incomplete)

    def clear(self):
        with self.changed:
            self.complete, self.incomplete, self.used = {}, {}, 0
            self.wake()

    def close(self, error=None):
        with self.changed:
            self.closed, self.error = True, self.error or error
            self.wake()
