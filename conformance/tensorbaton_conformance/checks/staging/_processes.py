"""What the checks between processes share: entries that can be told from their keys, and other processes' calls."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from ...contracts.staging import StagingMap
from .. import Link, Process, Trial, Violation
from ._maps import new_map

# In elements of 8 bytes: none, within a page, about a page, more than a pipe holds, and over 1 MiB.
LENGTHS = (1, 0, 100, 512, 513, 3_000, 20_000, 7, 140_000, 9_000)
SMALL = (1, 100, 3_000)


def shared_map(trial: Trial, capacity: int = 0) -> StagingMap:
    return new_map(trial, ["int64", "int64"], capacity, shared=True)


def entry(key: int, lengths: tuple[int, ...] = LENGTHS) -> list[Any]:
    return [np.full(lengths[key % len(lengths)], key), np.array([[~key, 1]])]


def require_whole(key: int, arrays: Any, lengths: tuple[int, ...] = LENGTHS, when: str = "") -> int:
    body, tail = arrays
    if body.shape != (lengths[key % len(lengths)],) or tail.tolist() != [[~key, 1]] or (body != key).any():
        raise Violation(f"entry {key} to be as it was put {when}".strip(), f"it is {body!r}, {tail!r}")
    return int(key)


def put_all(
    trial: Trial, link: object, staging: StagingMap, keys: Iterable[int], lengths: Any = LENGTHS
) -> None:
    for key in keys:
        staging.put(key, entry(key, lengths))


def put_all_and_stay(
    trial: Trial, link: Link, staging: StagingMap, keys: Iterable[int], lengths: Any = LENGTHS
) -> None:
    """Until it is told to go, since some queues need the producer when an entry is taken."""
    put_all(trial, link, staging, keys, lengths)
    link.receive()


def get_all(trial: Trial, link: object, staging: StagingMap, count: int, lengths: Any = LENGTHS) -> list[int]:
    return [require_whole(*staging.get(), lengths) for _ in range(count)]


def within_patience(trial: Trial, expected: str, function: Callable[..., Any], *arguments: Any) -> Any:
    return trial.start(expected, function, *arguments).result(expected)


def taken(trial: Trial, staging: StagingMap, count: int, since: str, lengths: Any = LENGTHS) -> list[int]:
    expected = f"{count} entries to arrive, since {since}"
    return sorted(within_patience(trial, expected, get_all, trial, None, staging, count, lengths))


def dismiss(*processes: Process) -> None:
    for process in processes:
        process.send()
        process.result()


def _wait_in(trial: Trial, link: Link, staging: StagingMap, name: str, *arguments: Any) -> None:
    call = trial.park(f"{name} in another process", getattr(staging, name), *arguments)
    link.send()
    link.receive()
    error = call.wait(f"{name} to end in another process")
    link.send(f"{type(error).__name__}: {error}" if error else call.value)
    link.receive()


class Waiter:
    """A call that waits in another process."""

    def __init__(self, trial: Trial, staging: StagingMap, name: str, *arguments: Any) -> None:
        self.process = trial.process(_wait_in, staging, name, *arguments, method="fork")
        self.process.receive(f"{name} to wait in another process")
        self.process.patience = 2 * trial.patience  # so that it can say for itself what hangs

    def outcome(self, expected: str) -> Any:
        """What the call returned, or its error as text. The process stays until it is dismissed."""
        self.process.send()
        return self.process.receive(expected)


class Proxy:
    """Makes a map's calls in a forked process."""

    def __init__(self, trial: Trial, staging: StagingMap) -> None:
        self._process = trial.process(_serve, staging, method="fork")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._call, name)

    def _call(self, name: str, *arguments: Any, **options: Any) -> Any:
        self._process.connection.send((name, arguments, options))
        if isinstance(value := self._process.connection.recv(), BaseException):
            raise value
        return value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()


def _serve(trial: Trial, link: Link, staging: StagingMap) -> None:
    with contextlib.suppress(EOFError):
        while True:
            name, arguments, options = link.connection.recv()
            try:
                value = getattr(staging, name)(*arguments, **options)
            except Exception as error:
                value = error
            link.connection.send(value)
