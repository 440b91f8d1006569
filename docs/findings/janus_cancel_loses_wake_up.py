"""janus 2.1.1 on Python 3.11: a get that is cancelled as it is woken leaves the next one asleep beside an item."""

import asyncio
import sys

import janus


async def strands_a_get(turns):
    queue = janus.Queue().async_q
    first, second = (asyncio.create_task(queue.get()) for _ in range(2))
    await asyncio.sleep(0.01)
    await queue.put("item")
    for _ in range(turns):
        await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait([second], timeout=0.5)
    return first.cancelled() and not second.done() and queue.qsize() == 1


stranded = [turns for turns in range(3) if asyncio.run(strands_a_get(turns))]
print("the second get slept beside the item when the first was cancelled after this many turns:", stranded)
sys.exit(bool(stranded))
