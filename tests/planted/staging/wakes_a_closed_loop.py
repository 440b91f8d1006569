"""A put that wakes a task of a closed loop raises that loop's error."""

import asyncio

from . import monitor_map

CAPABILITIES = {"staging.async"}
CAUGHT_BY = ["staging.closed-loop-harms-nobody"]
FAILS_BY = ["RuntimeError"]


class StagingMap(monitor_map.StagingMap):
    sleepers = ()

    def wake(self):
        sleepers, self.sleepers = self.sleepers, ()
        for loop, event in sleepers:
            loop.call_soon_threadsafe(event.set)
        super().wake()

    async def async_put(self, key, values):
        self.put(key, values)

    async def async_get(self):
        while True:
            with self.changed:
                if self.complete:
                    return self.get()
                self.sleepers += ((asyncio.get_running_loop(), event := asyncio.Event()),)
            await event.wait()
