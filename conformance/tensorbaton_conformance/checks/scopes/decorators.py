"""Scopes as decorators. Refusing a coroutine or generator is safe; silently not covering its body is not."""

import asyncio
import functools
import threading
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any

from .. import Trial, check, expect_equal, expect_raises
from ._kinds import Devices, Names, Scopes
from .tasks import side_by_side


def _for_each_kind(trial: Trial, scenario: Callable[[Names | Devices], None]) -> None:
    for kind in Scopes(trial).kinds:
        scenario(kind)
        kind.expect([], "after the decorated calls ended")


def _unless_refused(scope: Any, function: Callable[..., Any]) -> Any:
    try:
        return scope(function)
    except Exception:
        return None


@check("scopes.decorates-functions", "behaviour", needs=["decorator"])
def decorates_functions(trial: Trial) -> None:
    """Each call of a decorated function runs in the scope, also when it recurses, raises or has company."""

    def scenario(kind: Names | Devices) -> None:
        def body(outer: list[int], *, then: Callable[[], object]) -> object:
            kind.expect([*outer, 1], "in a decorated function")
            result = then()
            kind.expect([*outer, 1], "at the end of a decorated function")
            return result

        def call_inside(number: int, then: Callable[[], object]) -> None:
            with kind.scope(number):
                decorated([number], then=then)
                kind.expect([number], "after a decorated call")

        decorated = kind.scope(1)(body)
        kind.expect([], "after decorating")
        expect_equal(decorated([], then=lambda: 7), 7, "the decorated function's result")
        call_inside(2, lambda: decorated([2, 1], then=int))
        expect_raises(lambda: decorated([], then=lambda: 1 / 0), "its error to come out", ZeroDivisionError)
        meet = threading.Barrier(2).wait
        trial.together([functools.partial(call_inside, number, meet) for number in (2, 3)], "both to return")

    _for_each_kind(trial, scenario)


@check("scopes.decorates-coroutines", "safety", needs=["decorator"])
def decorates_coroutines(trial: Trial) -> None:
    """A decorated coroutine's body runs in the scope across its awaits, or the decorator refuses it."""

    def scenario(kind: Names | Devices) -> None:
        async def body() -> None:
            for _ in range(2):
                kind.expect([1], "in a decorated coroutine")
                await asyncio.sleep(0)

        if decorated := _unless_refused(kind.scope(1), body):
            asyncio.run(side_by_side([decorated(), decorated()]))

    _for_each_kind(trial, scenario)


@check("scopes.decorates-generators", "safety", needs=["decorator"])
def decorates_generators(trial: Trial) -> None:
    """A decorated generator's body runs in the scope and its consumer does not, or it is refused."""

    def scenario(kind: Names | Devices) -> None:
        def body() -> Generator[int, int, None]:
            kind.expect([1], "in a decorated generator")
            sent = yield 0
            kind.expect([1], "in a decorated generator that was resumed")
            yield sent

        if decorated := _unless_refused(kind.scope(1), body):
            generator = decorated()
            next(generator)
            kind.expect([], "in the consumer of a decorated generator")
            expect_equal(generator.send(7), 7, "the value sent into the generator")
            generator.close()

    _for_each_kind(trial, scenario)


@check("scopes.decorates-async-generators", "safety", needs=["decorator"])
def decorates_async_generators(trial: Trial) -> None:
    """A decorated async generator's body runs in the scope and its consumer does not, or it is refused."""

    def scenario(kind: Names | Devices) -> None:
        async def body() -> AsyncIterator[int]:
            for item in range(2):
                await asyncio.sleep(0)
                kind.expect([1], "in a decorated async generator")
                yield item

        async def consume() -> None:
            items = []
            async for item in decorated():
                kind.expect([], "in the consumer of a decorated async generator")
                items.append(item)
            expect_equal(items, [0, 1], "the generator's items")

        if decorated := _unless_refused(kind.scope(1), body):
            asyncio.run(consume())

    _for_each_kind(trial, scenario)
