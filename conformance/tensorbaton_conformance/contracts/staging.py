"""The staging map: entries of typed arrays under integer keys, passed between threads or processes."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ._contract import Contract, Usage


class Queue(Protocol):
    """The core, made by `StagingMap(dtypes)`. If that takes `capacity=n`, it bounds the entries, unless n is 0."""

    def put(self, key: int, values: Sequence[Any]) -> object: ...

    def get(self) -> tuple[int, Sequence[Any]]: ...

    def size(self) -> int: ...


class StagingMap(Protocol):
    """The map with every capability. An argument is passed only if its capability is claimed."""

    name: str
    device: object

    def put(
        self,
        key: int,
        values: Sequence[Any] | Mapping[str, Any],
        indices: Sequence[int | str] | None = None,
        timeout: float | None = None,
    ) -> object: ...

    def get(
        self, key: int | None = None, indices: Sequence[int | str] | None = None, timeout: float | None = None
    ) -> tuple[int, Any]: ...

    async def async_put(self, key: int, values: Sequence[Any]) -> object:
        """It and `async_get` take whatever else `put` and `get` do."""

    async def async_get(self) -> tuple[int, Any]: ...

    def peek(
        self, key: int, indices: Sequence[int | str] | None = None, timeout: float | None = None
    ) -> Any: ...

    def size(self) -> int: ...

    def incomplete_size(self) -> int: ...

    def clear(self) -> object: ...

    def close(self, error: BaseException | None = None) -> object: ...


CONTRACT = Contract(
    name="staging",
    offered_by=["StagingMap"],
    parts={"capacity": Usage("StagingMap", "dtypes, capacity=")},
    capabilities={
        "keyed": "`get(key)` and `peek(key)`; a key is held once",
        "ordered": "`ordered=True`: a keyless get takes the smallest key",
        "partial": "`indices=` on put, get and peek, and `incomplete_size()`",
        "names": "`names=`: values go in and come out as dicts",
        "shapes": "`shapes=`: a put checks each array's shape and dtype",
        "memory_limit": "`memory_limit=`: a bound on the bytes held",
        "no_starvation": "small puts do not keep a large one waiting for ever, but pass it if a get waits for them",
        "clear": "`clear()`",
        "copies": "a put copies its arrays",
        "handover": "a waiting put and a waiting get of one key complete together, even on a full map",
        "timeout": "`timeout=` on every wait, and waits that yield to Ctrl-C",
        "close": "`close(error=None)`: puts raise, and gets drain the map and then raise that error, or any",
        "placement": "`device=` and `name=`, shown as `.device` and `.name`",
        "async": "`await async_put(...)` and `await async_get(...)`, which may be cancelled",
        "processes": "`shared=True`: the map serves the processes that inherit it, or get it from `multiprocessing`",
        "survives_kills": "such a process may be killed at any instant; each other's next wait then raises `PeerLost`",
    },
    usages=[
        Usage("StagingMap", "dtypes"),
        Usage("StagingMap.put", "key, values"),
        Usage("StagingMap.get"),
        Usage("StagingMap.size"),
        Usage("StagingMap.get", "key", "keyed"),
        Usage("StagingMap.peek", "key", "keyed"),
        Usage("StagingMap", "dtypes, ordered=", "ordered"),
        Usage("StagingMap.put", "key, values, indices=", "partial"),
        Usage("StagingMap.get", "indices=", "partial"),
        Usage("StagingMap.incomplete_size", "", "partial"),
        Usage("StagingMap", "dtypes, names=", "names"),
        Usage("StagingMap", "dtypes, shapes=", "shapes"),
        Usage("StagingMap", "dtypes, memory_limit=", "memory_limit"),
        Usage("StagingMap.clear", "", "clear"),
        Usage("StagingMap.get", "key", "handover"),
        Usage("StagingMap.put", "key, values, timeout=", "timeout"),
        Usage("StagingMap.get", "timeout=", "timeout"),
        Usage("StagingMap.close", "", "close"),
        Usage("StagingMap.close", "error", "close"),
        Usage("StagingMap", "dtypes, device=, name=", "placement"),
        Usage("StagingMap.async_put", "key, values", "async"),
        Usage("StagingMap.async_get", "", "async"),
        Usage("StagingMap", "dtypes, shared=", "processes"),
    ],
)
