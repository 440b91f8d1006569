"""Anything with the methods of `queue.Queue`, as a staging map."""

import queue
from collections.abc import Sequence
from typing import Any


class QueueMap:
    """A subclass sets `entries`."""

    entries: Any

    def put(self, key: int, values: Sequence[Any], timeout: float | None = None) -> None:
        try:
            self.entries.put((key, values), timeout=timeout)
        except queue.Full:
            raise TimeoutError from None

    def get(self, timeout: float | None = None) -> Any:
        try:
            return self.entries.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError from None

    def size(self) -> int:
        return int(self.entries.qsize())
