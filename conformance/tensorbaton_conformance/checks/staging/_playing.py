"""Plays a program on a new map, lets go whoever still waits, and holds all that happened against the model."""

import asyncio
import contextlib
import itertools
import time
import types
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import scheduling
from ...histories import Raised, Recorder, final_state, render, with_waiters_last
from ...models.staging import CANCELLED, REFUSED, TIMED_OUT, Call, State
from .. import Race, Threads, Trial, Violation, expect, expect_equal, in_batches, settle
from ._maps import WordMap
from ._processes import Proxy
from ._programs import Plan, possible

_LARGE = 2**20 + 64
_MOST_ROUNDS = 10  # of letting waiters go


class StagingRace(Race):
    expected = "every call to end that the state of the map allows to"
    locks = True

    def __init__(
        self, trial: Trial, plan: Plan, schedules: int = Race.schedules, exact: bool = False
    ) -> None:
        self._trial, self._plan, self.schedules, self._exact = trial, plan, schedules, exact
        self._recorder, self.is_long = Recorder(), plan.age > 10_000

    def smaller(self) -> Iterator[Race]:
        return (StagingRace(self._trial, plan, self.schedules, self._exact) for plan in self._plan.smaller())

    def story(self) -> str:
        plan, model = self._plan, self._plan.model
        facts = {"capacity": model.capacity, "memory limit, in letters,": model.memory_limit}
        words = [f"{name} {value}" for name, value in facts.items() if value]
        words += ["ordered"] * ("ordered" in plan.features) + ["1 MiB to a letter"] * plan.large
        words += [f"after {plan.age} entries have passed through it"] * bool(plan.age)
        heading = "; ".join(["A map of byte arrays, written as words", *words])
        return f"{heading}\n\n{render(self._recorder.history())}"

    def play(self) -> None:
        self._recorder = Recorder()
        _Play(self._trial, self._plan, self._recorder, self._exact).run()


class _Play:
    def __init__(self, trial: Trial, plan: Plan, recorder: Recorder, exact: bool) -> None:
        self._trial, self._plan, self._model, self._recorder = trial, plan, plan.model, recorder
        options: dict[str, Any] = {"capacity": plan.model.capacity, "memory_limit": plan.model.memory_limit}
        options |= {"ordered": True} if "ordered" in plan.features else {}
        options |= {"shapes": [[None]] * plan.model.components} if "shapes" in plan.features else {}
        options |= {"shared": True} if plan.shared else {}
        unit = _LARGE if plan.large else None
        self._map = WordMap(trial, plan.model.components, unit=unit, exact=exact, **options)
        self._threads = Threads(trial, StagingRace.expected)
        self._timeouts = {"0": 0, "short": 0.5 if scheduling.is_steered() else 0.003, "long": 3600}
        self._callers: set[str] = set()  # that have calls left
        self._events: list[None] = []  # one for each start and end of a call
        self._results: list[tuple[Any, str]] = []
        self._over = False
        self._stop_loops: list[Callable[[], object]] = []
        self._proxies: dict[str, Proxy] = {}

    def run(self) -> None:
        with contextlib.ExitStack() as stack:
            for letter in "ABCD"[: len(self._plan.program.threads) * self._plan.shared]:
                self._proxies[f"process {letter}"] = stack.enter_context(Proxy(self._trial, self._map.raw))
            self._run()
        if self._proxies:  # those that still waited have lost their processes
            self._threads.join()

    def _run(self) -> None:
        plan = self._plan
        self._threads.alone(self._prepare)
        scripts = dict(zip("ABCD", plan.program.threads, strict=False))
        tasks = {f"task {letter}": scripts.pop(letter) for letter in list(scripts)[: plan.tasks]}
        self._callers |= tasks.keys()
        for some in ({name: tasks[name]} for name in tasks) if plan.own_loops else [tasks] * bool(tasks):
            name = f"the event loop of {', '.join(some)}"
            self._threads.start(name, lambda some=some: asyncio.run(self._run_tasks(some)))
        for letter, script in scripts.items():
            self._callers.add(name := f"{'process' if plan.shared else 'thread'} {letter}")
            if "ABCD".index(letter) < plan.parked:
                with scheduling.unwatched():
                    self._threads.start(name, self._follow, name, script)
                    settle()
            else:
                self._threads.start(name, self._follow, name, script, plan.late)
        self._rest()
        self._over = True
        with scheduling.unwatched():
            self._finish()
            for stop in self._stop_loops:
                stop()
            if not self._callers:
                self._threads.join()
        for arrays, words in self._results:
            expect_equal(self._map.words(arrays), words, "an earlier result, after the map was used further")

    def _prepare(self) -> None:
        self._age()
        self._follow("main", self._plan.program.before)

    def _age(self) -> None:
        """Where there is room, an entry stays in the map, so that its counters get no chance to start again."""
        staging, words = self._map, " ".join("z" * self._model.components)
        held: list[int] = []

        def use(counts: range) -> None:
            for count in counts:
                staging.put(1000 + count, words)
                held.append(1000 + count)
                while len(held) > (self._model.capacity != 1 and count + 1 < self._plan.age):
                    if (entry := staging.get()) != (held[0], words):
                        raise Violation(f"get number {count} to give {(held[0], words)}", str(entry))
                    del held[0]

        in_batches(self._trial, self._plan.age, use)

    def _follow(self, name: str, calls: Sequence[Call], late: bool = False) -> None:
        if late:
            scheduling.sleep_until_a_timeout()
        for call in calls:
            scheduling.point()
            if self._over and name != "main":
                break
            self._call(name, call)
        self._leave(name)

    def _leave(self, name: str) -> None:
        self._callers.discard(name)
        self._events.append(None)

    def _begin(self, caller: str, call: Call, prefix: str = "") -> tuple[int, Callable[[], Any], list[Any]]:
        """The call's ticket, the call itself, and the memory behind its arrays."""
        arguments: list[Any] = [] if call.key is None else [call.key]
        sources: list[Any] = []
        if call.name == "put":
            arrays, sources = self._map.arrays(call.words, call.form)
            arguments.append(arrays)
        elif call.words:
            arguments.append(type(call.words, (Exception,), {})())
        options: dict[str, Any] = {"indices": list(call.indices)} if call.indices else {}
        options |= {"timeout": self._timeouts[call.timeout]} if call.timeout else {}
        action = partial(
            getattr(self._proxies.get(caller, self._map.raw), prefix + call.name), *arguments, **options
        )
        ticket = self._recorder.begin(call.name, call, thread=caller)
        self._events.append(None)
        return ticket, action, sources

    def _end(self, ticket: int, call: Call, value: Any, sources: list[Any]) -> None:
        result: Any = None
        if isinstance(value, BaseException):
            result = _raised(value)
        elif call.name in ("get", "peek"):
            key, arrays = value if call.name == "get" else (None, value)
            words = self._map.words(arrays)
            result = words if key is None else (int(key), words)
            own = [array for array in arrays if type(array) is np.ndarray and array.flags.writeable]
            if call.name == "peek":
                sources = own
            elif self._trial.claims("copies") and ticket % 3:  # its caller works on the result in place
                for array in own:
                    array[...] = ord("#") + ticket % 7
                self._results.append((arrays, self._map.words(arrays)))
            else:
                self._results.append((arrays, words))
        elif call.name.endswith("size"):
            result = int(value)
        self._recorder.end(ticket, result)
        if call.name == "peek" or self._trial.claims("copies"):
            for source in sources:
                source[...] = ord("!")
        self._events.append(None)

    def _call(self, caller: str, call: Call) -> None:
        ticket, action, sources = self._begin(caller, call)
        began = time.monotonic()
        try:
            value = action()
        except Exception as error:
            value = error
            if self._model.strict and call.timeout == "short" and isinstance(error, TimeoutError):
                waited, wanted = time.monotonic() - began, self._timeouts["short"]
                expect(
                    waited > wanted / 2, f"{call.name} to wait {wanted} s", f"it gave up after {waited:.3f} s"
                )
        self._end(ticket, call, value, sources)

    async def _run_tasks(self, scripts: dict[str, tuple[Call, ...]]) -> None:
        async def make(name: str, call: Call) -> None:
            ticket, action, sources = self._begin(name, call, "async_")
            try:
                value = await _cancelling(action(), call.cancel)
            except (Exception, asyncio.CancelledError) as error:
                value = error
            self._end(ticket, call, value, sources)

        async def follow(name: str) -> None:
            for call in scripts[name]:
                if not self._over:
                    await asyncio.create_task(make(name, call))
            self._leave(name)

        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        self._stop_loops.append(partial(loop.call_soon_threadsafe, stopped.set))
        await asyncio.gather(*map(follow, scripts), stopped.wait())

    def _rest(self) -> tuple[State, list[Call]]:
        """Wait until all who still wait may rightly do so. Gives a state that explains it, and their calls."""
        while True:
            if self._callers:
                settle()
            events, callers = len(self._events), len(self._callers)
            history = self._recorder.history()
            waiting = [operation.args[0] for operation in history if operation.end is None]
            if len(waiting) == callers and not any(call.ends_by_itself for call in waiting):
                if (state := final_state(with_waiters_last(history), self._model)) is not None:
                    return state, waiting
                if not waiting or final_state(history, self._model) is None:
                    errors = [each.result for each in history if isinstance(each.result, Raised)]
                    seen = ["no order does", *(f"{error.kind}: {error.message}" for error in errors[-3:])]
                    raise Violation(
                        "some order of the calls, one at a time, to explain them", "\n".join(seen)
                    )
            self._threads.wait_until(lambda events=events: len(self._events) != events)  # type: ignore[misc]

    def _finish(self) -> None:
        """Take what is held, serve the gets that wait, and then put as much as must fit: leaked room shows there."""
        features = self._plan.features
        sizes = [Call("size"), *[Call("incomplete_size")] * ("partial" in features)]
        # Until a clear that no put races, it is open which parts the program's own clear has left.
        calls, is_open, filled = list[Call](), {"clear", "partial"} <= features, False
        for turn in range(_MOST_ROUNDS):
            self._threads.alone(partial(self._follow, "main", calls))
            if self._callers:
                self._rest()
            self._follow("main", sizes)
            state, waiting = self._rest()
            if is_open:
                calls, is_open = [Call("clear")], any(call.name == "put" for call in waiting)
            elif state.complete:
                calls = [self._taking(*entry) for entry in state.complete]
            elif state.closed or any(call.name == "put" for call in waiting) or (filled and not waiting):
                return
            elif waiting:
                calls = [self._serving(state, call, 60 + 10 * turn + at) for at, call in enumerate(waiting)]
                calls = possible(self._model, state, {call.key: call for call in calls}.values())
            else:
                calls, filled = self._filling(state), True

    def _taking(self, key: int, parts: tuple[str | None, ...]) -> Call:
        if "partial gets" not in self._plan.features:
            return Call("get")
        return Call("get", key, indices=tuple(at for at, part in enumerate(parts) if part))

    def _serving(self, state: State, get: Call, unused: int) -> Call:
        key = unused if get.key is None else get.key
        if (parts := dict(state.incomplete).get(key)) is None:
            return Call("put", key, " ".join("y" * self._model.components))
        missing = tuple(at for at, part in enumerate(parts) if not part)
        return Call("put", key, " ".join("y" * len(missing)), missing)

    def _filling(self, state: State) -> list[Call]:
        model = self._model
        count, free = model.capacity or 2, model.memory_limit - state.size()
        count = min(count, free // model.components) if model.memory_limit else count
        words = [" ".join("x" * model.components)] * count
        if model.memory_limit and count:
            words[0] = "x" * (free - count * model.components) + words[0]
        return [Call("put", 200 + at, each) for at, each in enumerate(words)]


def _raised(error: BaseException) -> Raised:
    kinds = {TIMED_OUT: TimeoutError, REFUSED: ValueError | TypeError, CANCELLED: asyncio.CancelledError}
    known = (raised.kind for raised, kind in kinds.items() if isinstance(error, kind))
    return Raised(next(known, type(error).__name__), str(error))


@types.coroutine
def _cancelling(awaitable: Any, cancel: tuple[int, int] | None) -> Generator[Any, Any, Any]:
    """Await it, and have this task cancelled as `Call.cancel` says."""
    task: Any = asyncio.current_task()

    def cancel_after(turns: int) -> None:
        task.get_loop().call_soon(task.cancel if turns <= 0 else partial(cancel_after, turns - 1))

    steps = awaitable.__await__()
    resume, value = steps.send, None
    for count in itertools.count(1):
        try:
            future = resume(value)
        except StopIteration as end:
            return end.value
        if cancel and cancel[0] == count:
            if future is not None and cancel[1] < 0:
                future.add_done_callback(lambda _: task.cancel())  # which runs just before the task does
            else:
                cancel_after(cancel[1])
        try:
            resume, value = steps.send, (yield future)
        except BaseException as error:
            resume, value = steps.throw, error
