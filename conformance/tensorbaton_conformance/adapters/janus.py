"""janus, a queue with one face for threads and one for asyncio."""

import asyncio
from collections.abc import Sequence
from typing import Any

import janus

from ._queues import QueueMap

__version__ = janus.__version__
CAPABILITIES = {"staging.timeout", "staging.async", "staging.close"}


class StagingMap(QueueMap):
    def __init__(self, dtypes: Sequence[str], capacity: int = 0) -> None:
        self._queue: Any = janus.Queue(capacity)
        self._errors: list[BaseException] = []
        self.entries = self._queue.sync_q

    def get(self, timeout: float | None = None) -> Any:
        try:
            return super().get(timeout)
        except janus.SyncQueueShutDown as closed:
            raise next(iter(self._errors), closed) from None

    async def async_put(self, key: int, values: Sequence[Any], timeout: float | None = None) -> None:
        async with asyncio.timeout(timeout):
            await self._queue.async_q.put((key, values))

    async def async_get(self, timeout: float | None = None) -> Any:
        async with asyncio.timeout(timeout):
            return await self._queue.async_q.get()

    def close(self, error: BaseException | None = None) -> None:
        self._errors += [error] if error else []
        self._queue.shutdown()
