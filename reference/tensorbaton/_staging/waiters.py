"""The calls that wait on one map, indexed so that a change wakes only those it concerns."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from .calls import Call, Put, Read

_T = TypeVar("_T")
_Call = TypeVar("_Call", Put, Read)


def first(items: Iterable[_T]) -> _T | None:
    """Unlike `next(iter(items))`, it leaves a signal handler no moment to change them in."""
    for item in items:
        return item
    return None


class Waiters:
    """Guarded by the map's lock. Dicts with no values serve as ordered sets."""

    def __init__(self) -> None:
        self.puts: OrderedDict[Put, None] = OrderedDict()  # oldest first
        # Those that may pass the oldest: parts of entries, and puts whose key is waited for. None of them
        # has fewer bytes than this: of those that do not complete an entry, and of those that do.
        self.passers: OrderedDict[Put, None] = OrderedDict()
        self.least_bytes = [math.inf, math.inf]
        self.puts_of: dict[int, dict[Put, None]] = {}
        self.reads_of: dict[int, dict[Read, None]] = {}
        self.keyless: OrderedDict[Read, None] = OrderedDict()  # only those not yet woken

    def add(self, call: Call) -> None:
        if isinstance(call, Put):
            self.puts[call] = None
            self.puts_of.setdefault(call.key, {})[call] = None
        elif call.key is None:
            self.keyless[call] = None
        else:
            self.reads_of.setdefault(call.key, {})[call] = None

    def add_passer(self, put: Put, completes: bool) -> None:
        self.least_bytes[completes] = min(self.least_bytes[completes], put.nbytes)
        self.passers[put] = None

    def each_passer(self) -> Iterator[Put]:
        """Without a copy, since the first often does. If they change meanwhile, it starts again."""
        while True:
            try:
                yield from self.passers
                return
            except RuntimeError as error:
                if "mutated" not in str(error):
                    raise

    def discard(self, call: Call) -> None:
        if isinstance(call, Put):
            self.puts.pop(call, None)
            self.passers.pop(call, None)
            _discard(self.puts_of, call.key, call)
        elif call.key is None:
            self.keyless.pop(call, None)
        else:
            _discard(self.reads_of, call.key, call)

    def wake(self, call: Call) -> bool:
        """False if the call can never run again; it is then forgotten, so that nobody queues behind it."""
        alive = call.alarm.ring()
        if not alive:
            self.discard(call)
        return alive

    def wake_puts_of(self, key: int) -> None:
        for put in list(self.puts_of.get(key, ())):
            self.wake(put)

    def wake_reads_of(self, key: int) -> None:
        for read in list(self.reads_of.get(key, ())):
            self.wake(read)

    def wake_one_keyless(self) -> None:
        while read := first(self.keyless):
            alive = self.wake(read)
            self.keyless.pop(read, None)
            if alive:
                return

    def wake_all(self) -> None:
        keyed = [read for reads in [*self.reads_of.values()] for read in [*reads]]
        calls: list[Call] = [*self.puts, *self.keyless, *keyed]
        for call in calls:
            self.wake(call)


def _discard(by_key: dict[int, dict[_Call, None]], key: int, call: _Call) -> None:
    calls = by_key.get(key)
    if calls is not None:
        calls.pop(call, None)
        if not calls and key in by_key:
            del by_key[key]
