"""What the staging checks share: making maps, and writing entries as words."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...contracts.staging import StagingMap
from .. import Call, Trial, expect, expect_equal, expect_raises

Entry: TypeAlias = tuple[int, str]
Indices: TypeAlias = Sequence[int] | None

_LETTER = 16_384  # bytes, under a memory limit


def new_map(trial: Trial, dtypes: Sequence[str], capacity: int = 0, **options: Any) -> StagingMap:
    """A check that counts on the capacity needs that part. To the others it is only a setting."""
    options |= if_claimed(trial, capacity=capacity)
    staging: StagingMap = trial.impl.StagingMap(list(dtypes), **options)
    return staging


def if_claimed(trial: Trial, **options: Any) -> dict[str, Any]:
    """Those of these constructor options whose capability, of the same name, is claimed."""
    return {name: value for name, value in options.items() if trial.claims(name)}


def numbered(keys: Iterable[int]) -> list[Entry]:
    """One-component entries that all differ."""
    return [(key, f"v{key}") for key in keys]


def expect_entries(seen: Iterable[Entry], expected: Iterable[Entry], what: str) -> None:
    expect_equal(sorted(seen), sorted(expected), f"{what}, in any order")


class WordMap:
    """A map of byte arrays, each written as a word: `put(7, "ab c")` puts components of 2 letters and 1.

    A letter is `unit` bytes. A memory limit counts letters, and unless `exact` leaves half a letter for framing.
    Only the arguments that a check gives are passed on, so the core is all that the plain calls need.
    """

    def __init__(
        self,
        trial: Trial,
        components: int = 1,
        *,
        memory_limit: int = 0,
        unit: int | None = None,
        exact: bool = False,
        **options: Any,
    ) -> None:
        self.trial = trial
        self.components = components
        self._unit = unit or (_LETTER if memory_limit else 1)
        if memory_limit:
            options["memory_limit"] = memory_limit * self._unit + (0 if exact else self._unit // 2)
        self.raw = new_map(trial, ["uint8"] * components, **options)

    def arrays(self, words: str, form: str = "") -> tuple[list[Any], list[Any]]:
        """The arrays to put, and writable ones on the same memory."""
        step = 2 if form == "strided" else 1
        sources = [np.frombuffer(word.encode(), np.uint8).repeat(self._unit * step) for word in words.split()]
        if not form:
            return list(sources), sources
        arrays = [source[::step] for source in sources]
        if form == "read-only":
            for array in arrays:
                array.flags.writeable = False
        elif form == "of the wrong dtype":
            arrays[-1] = arrays[-1].view(np.int8)
        return arrays, sources

    def words(self, arrays: Iterable[Any]) -> str:
        return " ".join(self._word(np.asarray(array)) for array in arrays)

    def _word(self, array: Any) -> str:
        """A letter whose bytes differ is a question mark."""
        if array.size % self._unit:
            return f"({array.size} bytes)"
        if self._unit > 1:
            rows = array.reshape(-1, self._unit)
            array = np.where(rows.min(1) == rows.max(1), rows[:, 0], ord("?")).astype(array.dtype)
        return str(array.tobytes().decode("latin-1"))

    def put(self, key: int, words: str, indices: Indices = None, timeout: float | None = None) -> None:
        self.raw.put(key, self.arrays(words)[0], **_given(indices, timeout))

    def get(self, key: int | None = None, indices: Indices = None, timeout: float | None = None) -> Entry:
        options = _given(indices, timeout)
        found, arrays = self.raw.get(**options) if key is None else self.raw.get(key, **options)
        return int(found), self.words(arrays)

    def peek(self, key: int, indices: Indices = None, timeout: float | None = None) -> str:
        return self.words(self.raw.peek(key, **_given(indices, timeout)))

    def size(self) -> int:
        return int(self.raw.size())

    def incomplete_size(self) -> int:
        return int(self.raw.incomplete_size())

    def clear(self) -> None:
        self.raw.clear()

    def fill(self, entries: Iterable[Entry]) -> None:
        for key, words in entries:
            self.put(key, words)

    def take(self, count: int) -> list[Entry]:
        return [self.get() for _ in range(count)]

    def start_put(self, key: int, words: str, indices: Indices = None) -> Call[None]:
        return self.trial.start(spelled("put", key, words, indices), self.put, key, words, indices)

    def start_get(self, key: int | None = None, indices: Indices = None) -> Call[Entry]:
        return self.trial.start(spelled("get", key, indices), self.get, key, indices)

    def park_put(self, key: int, words: str, indices: Indices = None) -> Call[None]:
        return self.trial.park(spelled("put", key, words, indices), self.put, key, words, indices)

    def park_get(self, key: int | None = None, indices: Indices = None) -> Call[Entry]:
        return self.trial.park(spelled("get", key, indices), self.get, key, indices)

    def expect_room(self, key: int, words: str, indices: Indices = None, *, since: str) -> None:
        with self.trial.expecting(f"{spelled('put', key, words, indices)} to return, since {since}"):
            self.put(key, words, indices)

    def expect_get(self, expected: Entry, key: int | None = None, indices: Indices = None) -> None:
        call = spelled("get", key, indices)
        with self.trial.expecting(f"{call} to return {expected}"):
            expect_equal(self.get(key, indices), expected, f"the result of {call}")

    def expect_sizes(self, complete: int, incomplete: int | None = None, *, when: str) -> None:
        with self.trial.expecting(f"size() to return {when}"):
            expect_equal(self.size(), complete, f"size() {when}")
            if incomplete is not None:
                expect_equal(self.incomplete_size(), incomplete, f"incomplete_size() {when}")

    def expect_drained_as(self, entries: Sequence[Entry], when: str) -> None:
        """The map holds these entries and no others; it is left empty."""
        self.expect_sizes(len(entries), when=when)
        with self.trial.expecting(f"a get for each of {len(entries)} entries to return {when}"):
            expect_entries(self.take(len(entries)), entries, f"the entries held {when}")
        self.expect_sizes(0, when="after every entry was taken")

    def expect_all_memory_free(self, limit: int, when: str) -> None:
        """An entry of exactly `limit` letters fits, and then nothing more does."""
        small = " ".join("s" * self.components)
        large = "L" * (limit - self.components + 1) + small[1:]
        self.expect_room(900, large, since=f"all {limit} letters are free {when}")
        extra = self.start_put(901, small)
        extra.expect_waiting(f"{extra.name} to wait, as an entry put {when} takes all {limit} letters")
        self.expect_get((900, large))
        extra.result(f"{extra.name} to return once the map is empty")
        self.expect_get((901, small))

    def expect_refusal(self, name: str, *args: Any, kind: type[Exception] = Exception) -> None:
        expected = f"{spelled(name, *args)} to raise" + ("" if kind is Exception else f" {kind.__name__}")
        with self.trial.expecting(expected):
            expect_raises(lambda: getattr(self, name)(*args), expected, kind)


def spelled(name: str, *args: object) -> str:
    shown = list(args)
    while shown and shown[-1] is None:
        shown.pop()
    return f"{name}({', '.join(map(repr, shown))})"


def park_all(starts: Iterable[Callable[[], Call[Any]]], because: str) -> list[Call[Any]]:
    """Park many calls at the price of one: all start, then all settle."""
    calls = [start() for start in starts]
    for call in calls:
        call.expect_waiting(f"{call.name} to wait, because {because}")
    return calls


def results(calls: Iterable[Call[Any]], since: str) -> list[Any]:
    return [call.result(f"{call.name} to return, since {since}") for call in calls]


def expect_at_most(count: int, calls: Sequence[Call[Any]], since: str) -> None:
    """Once the calls have settled, no more than `count` have ended, and none of those by raising."""
    ended = [call for call in calls if call.settle()]
    results(ended, "nothing is wrong with it")
    names = ", ".join(call.name for call in ended)
    expect(len(ended) <= count, f"at most {count} to return, since {since}", f"these returned: {names}")


async def cancelled_after_a_turn(call: Awaitable[Any]) -> asyncio.Future[Any]:
    """The call's task, which has ended: by itself in its first turn, or else by being cancelled."""
    task = asyncio.ensure_future(call)
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    return task


def _given(indices: Indices, timeout: float | None) -> dict[str, Any]:
    options = {"indices": None if indices is None else list(indices), "timeout": timeout}
    return {name: value for name, value in options.items() if value is not None}
