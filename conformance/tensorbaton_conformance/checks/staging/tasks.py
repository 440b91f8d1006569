"""The `async` capability, apart from its races."""

import asyncio
from typing import Any

from .. import Trial, check, expect_equal
from ._maps import WordMap, cancelled_after_a_turn


@check("staging.cancelling-in-a-long-run-loses-nothing", "safety", needs=["async"])
def cancelling_in_a_long_run_loses_nothing(trial: Trial) -> None:
    """Among hundreds of calls that need not wait, any that gives way to the loop and is cancelled has no effect."""
    staging = WordMap(trial)
    raw: Any = staging.raw

    async def has_ended(call: Any) -> bool:
        task = await cancelled_after_a_turn(call)
        return not task.cancelled() and not task.exception()

    async def use() -> None:
        for key in trial.rounds(600, 5000):
            stored = await has_ended(raw.async_put(key, staging.arrays("v")[0]))
            staging.expect_sizes(
                int(stored), when=f"after put {key}, which {'ended' if stored else 'did not'}"
            )
            if not stored:
                staging.put(key, "v")
            if not await has_ended(raw.async_get()):
                staging.expect_drained_as([(key, "v")], f"after get {key} was cancelled")

    with trial.expecting("calls that need not wait to end"):
        asyncio.run(use())


@check("staging.closed-loop-harms-nobody", "behaviour", needs=["async"])
def closed_loop_harms_nobody(trial: Trial) -> None:
    """A task that still waits when its event loop is closed takes no entry, and makes no other call fail."""
    staging, loop = WordMap(trial), asyncio.new_event_loop()
    raw: Any = staging.raw
    loop.set_exception_handler(lambda loop, context: None)  # that the task was left pending
    task = loop.create_task(raw.async_get())
    loop.run_until_complete(asyncio.sleep(0.01))
    loop.close()
    get = staging.park_get()
    staging.expect_room(1, "v1", since="the map is empty")
    expect_equal(get.result("a thread's get to receive the entry"), (1, "v1"), "what it got")
    del task  # only now, since a collection would end its wait
