"""Draws programs for a staging map. Each uses a few of the claimed features, so that its calls meet."""

import itertools
import random
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...histories import Program, Raised
from ...models.staging import Call, StagingModel, State

_FEATURES = {
    "keyed": 0.6,
    "timeout": 0.6,
    "clear": 0.35,
    "close": 0.3,
    "partial": 0.25,
    "ordered": 0.3,
    "memory_limit": 0.5,
    "shapes": 0.15,
    "capacity": 0.8,
}


@dataclass(frozen=True)
class Plan:
    model: StagingModel
    features: frozenset[str]
    program: Program[Call]
    large: bool = False
    age: int = 0
    """How many entries pass through the map first."""
    tasks: int = 0
    """How many of the program's threads are tasks of one event loop instead."""
    own_loops: bool = False
    """Whether each task has a loop and a thread to itself."""
    parked: int = 0
    """How many of its first threads start one by one, each once the last is at rest."""
    late: bool = False
    """Whether the others start just as a timeout runs out."""
    shared: bool = False
    """Whether each thread's calls are made in a process of its own."""

    def smaller(self) -> Iterator["Plan"]:
        yield from (replace(self, **{name: 0}) for name in ("age", "large", "late") if getattr(self, name))  # type: ignore[arg-type]
        for program in self.program.smaller():
            if possible(self.model, State(), program.before) == list(program.before):
                lost = partial(_lost_one_of, self.program.threads, program.threads)
                yield replace(
                    self,
                    program=program,
                    tasks=self.tasks - lost(self.tasks),
                    parked=self.parked - lost(self.parked),
                )


def _lost_one_of(threads: tuple[object, ...], fewer: tuple[object, ...], first: int) -> bool:
    return len(fewer) < len(threads) and fewer[:first] != threads[:first]


def _after_serial(model: StagingModel, state: State, call: Call) -> State | None:
    """None if the call is not for a lone thread to make: it would wait, or the contract leaves its result open."""
    outcomes = model.outcomes(state, call)
    if not outcomes:
        return state if call.timeout == "0" else None
    if call.ends_by_itself:
        return None  # it might time out all the same, as on a queue whose entries take time to arrive
    if isinstance(outcomes[0][0], Raised) and not state.closed:
        # A clash on a full map may be seen before the wait or after it.
        has_room = call.name != "put" or model.outcomes(state, call._replace(key=None))
        return state if model.strict and has_room else None
    return outcomes[0][1]


def possible(model: StagingModel, state: State, calls: Iterable[Call]) -> list[Call]:
    """Those that a lone thread can make, one after another."""
    kept = []
    for call in calls:
        if after := _after_serial(model, state, call):
            state = after
            kept.append(call)
    return kept


class Drawer:
    def __init__(
        self, rng: random.Random, claims: Callable[[str], bool], strict: bool, close_errors: bool = True
    ) -> None:
        self._rng, self._strict = rng, strict
        features = {name for name, chance in _FEATURES.items() if rng.random() < chance and claims(name)}
        if claims("memory_limit") and not claims("capacity"):
            features.add("memory_limit")  # or it would have a bound of its own choosing
        if {"partial", "keyed"} <= features and rng.random() < 0.5:
            features = features - {"clear"} | {"partial gets"}
        self._features, self._close_errors = features, close_errors
        components = rng.choice((2, 2, 3) if "partial" in features else (1, 1, 2))
        # Which of two entries that arrived in parts is the older is left open.
        order: Any = "any" if "partial" in features or not strict else "oldest"
        self._model = StagingModel(
            components,
            rng.choice((1, 1, 2, 2, 3, 4)) * ("capacity" in features),
            rng.choice((4, 5, 7)) * components * ("memory_limit" in features),
            "smallest" if "ordered" in features and strict else order,
            strict,
            hands_over=strict and claims("handover"),
        )
        self._fresh = itertools.chain(rng.sample(range(-2, 8), 10), rng.sample(range(300, 1000), 500))
        self._letters = itertools.cycle(string.ascii_letters)
        self._state = State()  # after the calls of one thread that are drawn so far
        self._keys: list[int] = []  # that are put
        self._parts: list[tuple[int, int]] = []  # that are yet to be put
        self._asked: set[tuple[int, int]] = set()
        self._may_repeat: list[int] = []

    def long_sequence(self) -> Plan:
        """Many entries at once, which then dwindle: that is when tables are resized and indexes rebuilt."""
        self._features &= {"keyed", "ordered"}
        self._model = replace(self._model, capacity=0, memory_limit=0)
        calls = self._serial(100, 0.95, keyed=0.95) + self._serial(120, 0.1, keyed=0.95)
        return Plan(self._model, frozenset(self._features), Program(calls, (), ()))

    def sequence(self) -> Plan:
        return self._plan(Program(self._serial(self._rng.randint(10, 40), puts=0.5), (), ()))

    def race(self, tasks: bool = False) -> Plan:
        rng = self._rng
        if tasks:  # an entry that a cancelled get hands back could outlast them
            self._features -= {"clear", "partial gets", "close"}
        if rng.random() < 0.6:
            before, names, parked = self._waiters()
        else:
            before, parked = self._serial(rng.choice((0, 0, 1, 2, 4, 6)), puts=0.8), 0
            puts = rng.choice((0.3, 0.5, 0.5, 0.7))
            lengths = [rng.choice((1, 1, 1, 2, 2, 3)) for _ in range(rng.choice((2, 3, 3, 4, 4)))]
            names = [[self._name(puts) for _ in range(length)] for length in lengths]
        self._may_repeat = list(self._keys)
        for name in ("clear", "close", "close"):
            if name in self._features and (rng.random() < 0.3 or not any(name in each for each in names)):
                rng.choice(names[parked:]).insert(rng.randint(0, 1), name)
        # The puts are drawn first, so that gets can ask for their keys.
        every_put = [self._put() for script in names for name in script if name == "put"]
        if every_put and rng.random() < 0.5:  # all meet on one key
            self._keys = [rng.choice(every_put).key or 0]
        drawn = iter(every_put)
        scripts = [[next(drawn) if name == "put" else self._call(name) for name in each] for each in names]
        if parked and "timeout" in self._features and rng.random() < 0.75:
            hasty = rng.choice((0, rng.randrange(parked)))  # the one who is woken first, more often than not
            for at in (at for at in range(parked) if names[at] != ["size"]):
                scripts[at][0] = scripts[at][0]._replace(timeout="short" if at == hasty else "")
        count = rng.randint(1, len(scripts)) * tasks
        scripts[:count] = [list(map(self._cancelled, script)) for script in scripts[:count]]
        plan = self._plan(Program(before, tuple(map(tuple, scripts)), ()))
        late = any(script[0].timeout == "short" for script in scripts[:parked]) and rng.random() < 0.8
        return replace(
            plan, tasks=count, own_loops=count > 1 and rng.random() < 0.4, parked=parked, late=late
        )

    def _waiters(self) -> tuple[tuple[Call, ...], list[list[str]], int]:
        """A full or an empty map, calls that wait on it, and too few others to let them all go by chance."""
        rng = self._rng
        full = (self._model.capacity or self._model.memory_limit) and rng.random() < 0.55
        before = self._serial(8, puts=1) if full else ()
        parked, puts = rng.choice((1, 2, 2, 2, 3)), 0.9 if full else 0.05
        names = [[self._name(puts)] for _ in range(parked)]
        for _ in range(min(4 - parked, rng.choice((1, 1, 2)))):
            names.append(
                [
                    self._name(1 - puts),
                    *[self._name(0.5 if rng.random() < 0.5 else 1 - puts)] * (rng.random() < 0.35),
                ]
            )
        return before, names, parked

    def _plan(self, program: Program[Call]) -> Plan:
        return Plan(self._model, frozenset(self._features), program, large=self._rng.random() < 0.06)

    def _serial(self, length: int, puts: float, keyed: float = 0.7) -> tuple[Call, ...]:
        rng, state, calls = self._rng, self._state, list[Call]()
        for _ in range(length):
            name = self._name(puts)
            if length >= 10 and rng.random() < 0.3:
                rare = [name for name in ("clear", "close") if name in self._features and rng.random() < 0.2]
                name = rng.choice(rare or ["size", *["incomplete_size"] * ("partial" in self._features)])
            self._may_repeat = list(self._keys)
            if name != "put" and state.complete and rng.random() < 0.8:
                self._keys = [rng.choice(state.complete)[0], *self._keys[-1:]][: rng.choice((1, 1, 1, 2))]
            call = self._put() if name == "put" else self._call(name, keyed)
            if call.ends_by_itself:
                call = call._replace(timeout="" if self._model.outcomes(state, call) else "0")
            # After a keyless get that may take any entry, it is not known which keys are left.
            is_open = self._model.order == "any" and len(state.complete) > 1
            if not (call.name == "get" and call.key is None and is_open) and (
                after := _after_serial(self._model, state, call)
            ):
                state = after
                calls.append(call)
        self._state, self._keys = state, [key for key, _ in state.complete + state.incomplete]
        return tuple(calls)

    def _name(self, puts: float) -> str:
        rng = self._rng
        if self._strict and rng.random() < 0.08:
            return "size"
        if rng.random() < puts:
            return "put"
        peeks = "keyed" in self._features and (self._strict or "partial gets" not in self._features)
        return "peek" if peeks and rng.random() < 0.3 else "get"

    def _timeout(self) -> Any:
        return self._rng.choice(("", "", "", "short", "short", "short", "0", "long")) * (
            "timeout" in self._features
        )

    def _put(self) -> Call:
        rng, model, features = self._rng, self._model, self._features
        indices = None
        form: Any = rng.choice(("", "", "read-only", "strided"))
        if self._parts and rng.random() < 0.7:
            key, position = self._parts.pop(rng.randrange(len(self._parts)))
            indices = (position,)
        elif self._strict and "keyed" in features and self._may_repeat and rng.random() < 0.2:
            key = self._may_repeat.pop(rng.randrange(len(self._may_repeat)))
        else:
            self._keys.append(key := next(self._fresh))
            if "partial" in features and rng.random() < 0.7:
                first, *others = rng.sample(range(model.components), model.components)
                self._parts += [(key, position) for position in others]
                indices = (first,)
            elif self._strict and not (model.capacity or model.memory_limit):
                self._may_repeat.append(key)
        sizes = [rng.choice((1, 1, 2, 3, 4)) for _ in indices or range(model.components)]
        if self._strict and model.memory_limit and indices is None and rng.random() < 0.07:
            sizes[-1] = model.memory_limit + 1
        if self._strict and "shapes" in features and rng.random() < 0.25:
            form = "of the wrong dtype"
        words = " ".join(next(self._letters) * size for size in sizes)
        return Call("put", key, words, indices, self._timeout(), form)

    def _call(self, name: str, keyed: float = 0.7) -> Call:
        rng = self._rng
        if name == "close":
            return Call(
                name,
                words=f"Failure{next(self._letters).upper()}" * (rng.random() < 0.4 * self._close_errors),
            )
        if name not in ("get", "peek"):
            return Call(name)
        key, indices = None, None
        in_parts = "partial gets" in self._features
        if name == "peek" or in_parts or ("keyed" in self._features and rng.random() < keyed):
            key = rng.choice(self._keys[-5:]) if self._keys and rng.random() < 0.9 else 50
        if key is not None and in_parts:
            position = rng.randrange(self._model.components)
            if (key, position) in self._asked and not self._strict:
                return Call("get", next(self._fresh), timeout=self._timeout())
            self._asked.add((key, position))
            indices = (position,)
        return Call(name, key, "", indices, self._timeout())

    def _cancelled(self, call: Call) -> Call:
        rng = self._rng
        call = call._replace(name="get") if call.name == "peek" else call
        cancel = rng.choice((1, 1, 1, 2, 3)), rng.choice((-1, -1, -1, 0, 1, 2, 3))
        return call._replace(cancel=cancel) if rng.random() < 0.5 else call
