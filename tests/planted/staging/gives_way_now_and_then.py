"""Every hundredth async call gives the loop a turn, after it has taken effect."""

import asyncio

from . import monitor_map

CAPABILITIES = {"staging.async"}
CAUGHT_BY = ["staging.cancelling-in-a-long-run-loses-nothing"]


class StagingMap(monitor_map.StagingMap):
    calls = 0

    async def after_a_turn(self, result):
        self.calls += 1
        if not self.calls % 100:
            await asyncio.sleep(0)
        return result

    async def async_put(self, key, values):
        return await self.after_a_turn(self.put(key, values))

    async def async_get(self):
        return await self.after_a_turn(self.get())
