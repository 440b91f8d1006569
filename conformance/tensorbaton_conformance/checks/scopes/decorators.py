"""Scopes as decorators. That a coroutine's or generator's body is covered is a capability of its own."""

import asyncio
import functools
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import suppress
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
        # The first to enter is the first to leave, which a stack that the calls share gets wrong.
        gates = [threading.Event(), threading.Event()]
        calls = [trial.start("a call", call_inside, 2, gates[0].wait)]
        calls[0].settle()
        calls.append(trial.start("another call", call_inside, 3, gates[1].wait))
        calls[1].settle()
        for gate, call in zip(gates, calls, strict=True):
            gate.set()
            call.result("a decorated call to return while another thread is in one")

    _for_each_kind(trial, scenario)


@check("scopes.decorator-resets", "behaviour", needs=["names", "decorator", "reset"])
def decorator_resets(trial: Trial) -> None:
    """A decorator made with `reset=True` drops each caller's prefix, and gives it back though the call raises."""
    names = Names(trial.impl)

    def body() -> None:
        names.expect([3], "in a function decorated with a reset")
        raise ZeroDivisionError

    decorated = trial.impl.name_scope("s3", reset=True)(body)
    for number in (1, 2):
        with names.scope(number):
            expect_raises(decorated, "its error to come out", ZeroDivisionError)
            names.expect([number], "after that function raised")


@check("scopes.suspended-body-leaks-nothing", "safety", needs=["decorator"])
def suspended_body_leaks_nothing(trial: Trial) -> None:
    """Whether or not a decorator covers a generator's body, the consumer is never left in its scope."""

    def scenario(kind: Names | Devices) -> None:
        def body() -> Generator[int, None, None]:
            yield from range(2)

        if decorated := _unless_refused(kind.scope(1), body):
            for _ in decorated():
                kind.expect([], "in the consumer of a decorated generator")

    _for_each_kind(trial, scenario)


@check("scopes.decorates-coroutines", "behaviour", needs=["decorator", "resumed_bodies"])
def decorates_coroutines(trial: Trial) -> None:
    """A decorated coroutine's body runs in the scope across its awaits, or the decorator refuses it."""

    def scenario(kind: Names | Devices) -> None:
        async def body() -> None:
            for _ in range(2):
                kind.expect([1], "in a decorated coroutine")
                await asyncio.sleep(0)

        if decorated := _unless_refused(kind.scope(1), body):
            asyncio.run(side_by_side([decorated() for _ in range(1 + trial.claims("tasks"))]))

    _for_each_kind(trial, scenario)


@check("scopes.decorates-generators", "behaviour", needs=["decorator", "resumed_bodies"])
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


@check("scopes.decorated-generators-end-in-scope", "behaviour", needs=["decorator", "resumed_bodies"])
def decorated_generators_end_in_scope(trial: Trial) -> None:
    """However a decorated generator is resumed or ended, and by whichever thread, it has its own scopes again."""

    def scenario(kind: Names | Devices) -> None:
        ended: list[str] = []

        def body() -> Generator[int, None, str]:
            with kind.scope(2):
                try:
                    yield 0
                except KeyError:
                    kind.expect([1, 2], "in a decorated generator that catches what was thrown in")
                    yield 1
                finally:
                    kind.expect([1, 2], "in a decorated generator as it ends")
                    ended.append("finally")
            return "result"

        def finish(generator: Any, way: str) -> None:
            if way == "throw":
                expect_equal(generator.throw(KeyError()), 1, "what it yields after a throw")
            if way == "close":
                generator.close()
            else:
                end: Any = expect_raises(lambda: next(generator), "the generator to end", StopIteration)
                expect_equal(end.value, "result", "what the generator returned")
            kind.expect([], f"in the consumer after a {way}")

        decorated = _unless_refused(kind.scope(1), body)
        for way, elsewhere in (
            itertools.product(("next", "throw", "close"), (False, True)) if decorated else ()
        ):
            next(generator := decorated())
            kind.expect([], "in the consumer of a generator that yields inside a scope")
            call = functools.partial(finish, generator, way)
            trial.start(way, call).result(f"a {way} on another thread to return") if elsewhere else call()
            expect_equal(ended.pop() if ended else None, "finally", f"what ran on a {way}")

    _for_each_kind(trial, scenario)


@check("scopes.decorates-async-generators", "behaviour", needs=["decorator", "resumed_bodies"])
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


@check("scopes.decorated-generators-take-turns", "behaviour", needs=["decorator", "resumed_bodies"])
def decorated_generators_take_turns(trial: Trial) -> None:
    """Generators of one decorated function keep their own scopes, and a consumer those in which it resumes them."""

    def scenario(kind: Names | Devices) -> None:
        def body(number: int) -> Generator[None, bool, None]:
            with kind.scope(number):
                while True:
                    if (yield):  # the manual leaves open what it sees of a consumer's scopes
                        kind.expect([1, number], "in a decorated generator, after another had its turn")

        decorated = _unless_refused(kind.scope(1), body)
        generators = [decorated(number) for number in (2, 3)] if decorated else []
        for generator in generators:
            next(generator)
        for number, generator in enumerate(generators * 2, 4):
            generator.send(True)
            with kind.scope(number):
                generator.send(False)
                kind.expect([number], "in a consumer that resumed a generator inside a scope of its own")
            kind.expect([], "after the consumer left that scope")
        for generator in generators:
            generator.close()

    _for_each_kind(trial, scenario)


@check("scopes.async-bodies-end-in-scope", "behaviour", needs=["decorator", "resumed_bodies"])
def async_bodies_end_in_scope(trial: Trial) -> None:
    """A decorated coroutine that is cancelled, or async generator that is closed, clears up in its scope."""

    def scenario(kind: Names | Devices) -> None:
        ended: list[str] = []

        async def clear_up(what: str) -> None:
            await asyncio.sleep(0)
            kind.expect([1], f"in a decorated {what} as it ends")
            ended.append(what)

        async def waits() -> None:
            try:
                await asyncio.Event().wait()
            finally:
                await clear_up("coroutine")

        async def yields() -> AsyncIterator[int]:
            try:
                yield 0
            finally:
                await clear_up("async generator")

        async def end_both() -> None:
            if decorated := _unless_refused(kind.scope(1), waits):
                task = asyncio.ensure_future(decorated())
                await asyncio.sleep(0)
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task
                expect_equal(ended, ["coroutine"], "what cleared up after a cancel")
            decorated = _unless_refused(kind.scope(1), yields)
            for way in ("aclose", "athrow") if decorated else ():
                ended.clear()
                await anext(generator := decorated())
                with suppress(KeyError):
                    await (generator.aclose() if way == "aclose" else generator.athrow(KeyError()))
                expect_equal(ended, ["async generator"], f"what cleared up on {way}")
                kind.expect([], f"in the consumer after {way}")

        asyncio.run(end_both())

    _for_each_kind(trial, scenario)
