"""Learns which places touch what several threads use and one of them changes.

Memory is told apart by names and types, never by addresses: those differ from run to run, and a seed must
choose the same schedules every time. A place wrongly taken for shared only thins the search a little.
"""

import functools
from collections.abc import Iterator
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from .cpython import slot
from .operands import call_at, name_of
from .places import Kind, Place
from .tearing import written_by_call
from .watching import Watched

_UNCHANGING = (
    int,
    float,
    complex,
    str,
    bytes,
    tuple,
    frozenset,
    range,
    slice,
    type,
    ModuleType,
    FunctionType,
)
_FAMILIES = {"odict": "dict", "memoryview": "ndarray", "bytearray": "ndarray", "flatiter": "ndarray"}
_READERS = {"copy", "count", "index", "items", "keys", "values", "all", "any", "max", "min", "sum", "tolist"}
_BY_NAME = {"getattr": False, "hasattr": False, "setattr": True, "delattr": True}
_PURE_MODULES = {"builtins", "math", "numpy", "itertools", "typing", "time"}
# Calls into these come to a point of their own before they touch anything.
_STEERED = ("threading", "queue", "concurrent.futures", "contextlib", __package__)
_ALWAYS = "<state outside Python>"


@functools.lru_cache(maxsize=4096)
def _family(kind: type) -> str | None:
    """One name for a container, its subclasses, views and iterators. None for what cannot change."""
    bases = [base.__name__ for base in kind.__mro__]
    if issubclass(kind, _UNCHANGING) or bases[0] in ("NoneType", "object") or "generic" in bases:
        return None
    name = next((base for base in bases if base in ("dict", "list", "set", "ndarray")), bases[0])
    name = name.strip("_").partition("_")[0]
    return None if name in ("range", "tuple", "str") else f"<{_FAMILIES.get(name, name)}>"


class _Location:
    __slots__ = ("places", "thread", "threads", "written")

    def __init__(self, thread: int) -> None:
        self.thread = thread
        self.threads = self.written = False
        self.places: dict[Place, None] = {}


class Sharing:
    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._locations: dict[str, _Location] = {}
        self._observed: set[tuple[int, Place, int]] = set()
        self._runs = 0
        self.unshared: set[Place] = set()  # not to be looked at again for now
        self.shared: dict[Place, str] = {}  # with what each one touches

    def next_run(self) -> None:
        """A place mostly touches the same kind of thing every time, so later runs look again only now and then."""
        self._runs += 1
        if self._runs < 8 or not self._runs % 32:
            self._observed.clear()
            self.unshared = set()
        elif self._runs == 8 or self._runs % 32 == 1:
            self.unshared = {place for _, place, _ in self._observed if place not in self.shared}

    def observe(self, thread: int, place: Place, visit: int, frame: FrameType) -> str | None:
        """What `place` touches, if that has turned out to be shared."""
        if (thread, place, visit) in self._observed:
            return None
        self._observed.add((thread, place, visit))
        try:
            touched = list(self._touched(place, frame))
        except Exception:  # an object that will not be looked at, which must not become the test's error
            touched = [(_ALWAYS, True)]
        for name, writes in touched:
            if name is None:
                continue
            if (location := self._locations.get(name)) is None:
                location = self._locations[name] = _Location(thread)
            location.places[place] = None
            location.written |= writes
            location.threads |= thread != location.thread
            if location.written and (location.threads or name == _ALWAYS):
                self.shared.update(dict.fromkeys(location.places, name))
                self.unshared.difference_update(location.places)
                location.places.clear()
        return self.shared.get(place)

    def _touched(self, place: Place, frame: FrameType) -> Iterator[tuple[str | None, bool]]:
        if place.kind is Kind.NAME:
            yield place.name, place.writes
        elif place.kind in (Kind.CALL, Kind.STAR_CALL):
            yield from self._touched_by_call(*call_at(place, frame))
        else:
            for index in place.slots:
                family = _family(type(slot(frame, index)))  # type: ignore[arg-type]
                yield (
                    family,
                    (place.writes and index == place.slots[0]) or family in ("<generator>", "<count>"),
                )

    def _touched_by_call(
        self, function: Any, arguments: list[Any], keywords: dict[str, Any]
    ) -> Iterator[tuple[str | None, bool]]:
        plain = function.__func__ if type(function) is MethodType else function
        if type(plain) is FunctionType and self._watched.table(plain.__code__, plain.__globals__):
            return  # its own places tell
        name = name_of(function)
        if name and name != "is_set" and str(getattr(plain, "__module__", "")).startswith(_STEERED):
            return
        if name in _BY_NAME and len(arguments) > 1 and type(arguments[1]) is str:
            yield arguments[1], _BY_NAME[name]
            return
        families = [_family(type(value)) for value in (*arguments, *keywords.values())]  # type: ignore[arg-type]
        yield from ((family, False) for family in families)
        if written_by_call(function, arguments, keywords) is not None:
            yield "<ndarray>", True
        elif not name:
            yield _family(type(function)), True  # type: ignore[arg-type]
        elif issubclass(type(function), type):
            return
        elif name == "is_set":
            yield _ALWAYS, True
        elif "." in getattr(plain, "__qualname__", "") or name == "next":  # a method
            if families and families[0] != "<ndarray>":
                yield families[0], name not in _READERS and (name, families[0]) != ("get", "<dict>")
        elif str(getattr(plain, "__module__", "numpy")).partition(".")[0] not in _PURE_MODULES:
            yield _ALWAYS, True
            yield from ((family, True) for family in families[:1])
