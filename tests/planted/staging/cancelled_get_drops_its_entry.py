"""A task gives the others a turn after it has taken its entry, and may be cancelled there."""

import asyncio
import contextlib

from . import monitor_map

CAPABILITIES = {"staging.async"}
CAUGHT_BY = ["staging.cancelled-calls-lose-nothing"]
FAILS_BY = ["race"]


class StagingMap(monitor_map.StagingMap):
    async def async_put(self, key, values):
        while True:
            with contextlib.suppress(TimeoutError):
                return self.put(key, values, timeout=0)
            await asyncio.sleep(0.5)

    async def async_get(self):
        while True:
            with contextlib.suppress(TimeoutError):
                entry = self.get(timeout=0)
                await asyncio.sleep(0)
                return entry
            await asyncio.sleep(0.5)
