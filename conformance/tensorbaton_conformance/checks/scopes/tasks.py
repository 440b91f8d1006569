"""Scopes are private to each asyncio task."""

import asyncio
import contextlib
from collections.abc import Coroutine, Sequence
from typing import Any

from .. import NotOffered, Trial, Verdict, check
from ._kinds import Devices, Names, Scopes


async def side_by_side(coroutines: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Run them as tasks. A wrong value is told in preference to the errors that it causes on the way out."""
    endings = await asyncio.gather(*coroutines, return_exceptions=True)
    errors = [ending for ending in endings if ending is not None]
    for error in errors:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, Verdict):
                raise cause
            cause = cause.__context__
    if errors:
        raise errors[0]


def _hides_a_tasks_scope(scopes: Scopes) -> None:
    async def child(entered: asyncio.Event, seen: asyncio.Event) -> None:
        with scopes.scope(1):
            entered.set()
            await seen.wait()

    async def creator() -> None:
        task = asyncio.create_task(child(entered := asyncio.Event(), seen := asyncio.Event()))
        await entered.wait()
        try:
            scopes.expect([], "in a task, while another is inside a scope")
        finally:
            seen.set()
            await task

    asyncio.run(creator())


def scopes_of_tasks(trial: Trial) -> Scopes:
    """Scopes that belong to a thread are a design. Those that are seen to belong to a task are held to that."""
    scopes = Scopes(trial)
    if not trial.claims("tasks"):
        try:
            trial.start("an event loop", _hides_a_tasks_scope, scopes).result("two tasks to end")
        except Verdict:
            raise NotOffered("its scopes belong to the thread, and it does not claim scopes.tasks") from None
    return scopes


@check("scopes.task-scope-is-private", "behaviour", needs=["tasks"])
def task_scope_is_private(trial: Trial) -> None:
    """A task does not see the scope that another task is in."""
    _hides_a_tasks_scope(Scopes(trial))


@check("scopes.tasks-do-not-mix", "safety")
def tasks_do_not_mix(trial: Trial) -> None:
    """Tasks that take turns on one thread each see only their own scopes."""
    scopes = scopes_of_tasks(trial)

    async def run(number: int) -> None:
        with scopes.scope(number):
            for _ in range(number):  # so that the first to enter is the first to leave
                await asyncio.sleep(0)
                scopes.expect([number], f"in task {number}, after the others had a turn")
        scopes.expect([], f"after task {number} left its scope")

    asyncio.run(side_by_side([run(number) for number in (1, 2, 3)]))
    # State that is made on first use is shared only by the tasks created after that.
    with scopes.scope(4):
        pass
    asyncio.run(side_by_side([run(number) for number in (1, 2, 3)]))
    scopes.expect([], "in the thread, after its tasks ended")


@check("scopes.task-starts-with-creators", "behaviour")
def task_starts_with_creators(trial: Trial) -> None:
    """A new task starts with the scopes its creator had then, and keeps them when the creator moves on."""
    scopes = scopes_of_tasks(trial)

    async def child() -> None:
        scopes.expect([1, 2], "in a task created inside scopes that its creator has since left")
        with scopes.scope(4):
            scopes.expect([1, 2, 4], "in that task's own scope")
        scopes.expect([1, 2], "after that task left its own scope")

    async def creator() -> None:
        with scopes.scope(1), scopes.scope(2):
            task = asyncio.create_task(child())
        with scopes.scope(3):
            await task

    asyncio.run(creator())


@check("scopes.cancelled-task-leaves-nothing", "safety")
def cancelled_task_leaves_nothing(trial: Trial) -> None:
    """A task's scope is never seen by its creator, neither while the task waits nor after it is cancelled."""
    scopes = scopes_of_tasks(trial)

    async def child() -> None:
        with scopes.scope(2):
            await asyncio.Event().wait()

    async def creator() -> None:
        with scopes.scope(1):
            task = asyncio.create_task(child())
            await asyncio.sleep(0)
            try:
                scopes.expect([1], "in a task whose child waits inside a scope")
            finally:
                task.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await task
            scopes.expect([1], "after the child was cancelled")

    asyncio.run(creator())


@check("scopes.tasks-share-a-scope-object", "safety", needs=["reuse"])
def tasks_share_a_scope_object(trial: Trial) -> None:
    """Tasks that are inside one scope object at once each get their own scopes back."""

    async def run(kind: Names | Devices, shared: Any, number: int) -> None:
        with kind.scope(number):
            with shared:
                for _ in range(number):
                    await asyncio.sleep(0)
                    kind.expect([number, 9], f"in task {number}, inside the shared scope")
            kind.expect([number], f"after task {number} left the shared scope")

    for kind in scopes_of_tasks(trial).kinds:
        shared = kind.scope(9)
        asyncio.run(side_by_side([run(kind, shared, number) for number in (1, 2, 3)]))
