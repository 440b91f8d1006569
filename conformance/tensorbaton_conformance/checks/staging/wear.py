"""What only long use shows: leaks of a few bytes a call, and tables that grow, wrap around and shrink."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from .. import Trial, check, expect_equal
from .._growth import expect_no_growth
from ._maps import WordMap, cancelled_after_a_turn, if_claimed


def _fails(function: Callable[..., object], *arguments: Any, **options: Any) -> object:
    with contextlib.suppress(Exception):
        return function(*arguments, **options)
    return None


def _uses(trial: Trial, staging: WordMap) -> Iterator[tuple[str, Callable[[int], object]]]:
    """Each leaves the map as it found it. That holds one entry if it has keys, so that no index ever runs empty."""
    claims, put, get = trial.claims, staging.put, staging.get
    yield "entries are put and taken", lambda key: (put(key, "a b"), get())
    if claims("timeout"):
        yield "gets time out", lambda key: _fails(get, timeout=0)
    if claims("clear"):
        yield "entries are put and cleared", lambda key: (put(key, "a b"), staging.raw.clear())
    if claims("clear") and claims("partial"):
        yield "parts are put and cleared", lambda key: (put(key, "a", [0]), staging.raw.clear())
    if claims("async"):
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            yield "gets are cancelled", lambda key: loop.run_until_complete(_cancel(staging, key))
    if claims("keyed"):
        put(0, "y z")
        yield "entries are taken by key", lambda key: (put(key, "a b"), staging.peek(key), get(key))
    if claims("keyed") and claims("partial"):
        yield (
            "entries come and go in parts",
            lambda key: (put(key, "a", [1]), put(key, "b", [0]), get(key, [0]), get(key, [1])),
        )
    if claims("keyed") and claims("timeout"):
        yield (
            "gets of new keys time out",
            lambda key: (_fails(get, key, timeout=0), _fails(staging.peek, -key, timeout=0)),
        )
        yield "gets of new keys wait in vain", lambda key: _fails(get, key, timeout=2e-4)
    if claims("capacity") and claims("timeout"):
        staging.fill((key, "a b") for key in range(1, 3 - staging.size()))
        yield "puts time out", lambda key: _fails(put, key, "a b", timeout=0)


async def _cancel(staging: WordMap, key: int) -> None:
    raw: Any = staging.raw
    await cancelled_after_a_turn(raw.async_get(key) if staging.trial.claims("keyed") else raw.async_get())


@check("staging.calls-leave-nothing-behind", "safety")
def calls_leave_nothing_behind(trial: Trial) -> None:
    """Memory levels off however often entries pass in any one way, or calls time out or are cancelled."""
    for options in [{}, *[{"ordered": True}] * trial.claims("ordered")]:
        for doing, step in _uses(trial, WordMap(trial, 2, capacity=2, **options)):
            expect_no_growth(trial, step, doing + " on an ordered map" * bool(options))


@check("staging.depth-may-rise-and-fall", "safety", needs=["capacity"])
def depth_may_rise_and_fall(trial: Trial) -> None:
    """While entries keep passing, the number held wanders between none and hundreds, and each comes out once."""
    rng = trial.rng
    for capacity, options in ((0, {}), (37, {}), (300, if_claimed(trial, ordered=True))):
        staging, held, key = WordMap(trial, capacity=capacity, **options), deque[int](), 0
        for _ in trial.rounds(24, 400):
            goal = int(rng.choice([0, 1, 5, 20, 40, 70, 140, 300]))
            goal = min(goal, capacity or goal)
            puts = [
                rng.random() < 0.5 for _ in range(rng.integers(150))
            ]  # steady traffic, which moves a ring on
            with trial.expecting(f"calls to return while the map goes from {len(held)} entries to {goal}"):
                while puts or len(held) != goal:
                    wanted = puts.pop() if puts else len(held) < goal
                    if not held or (wanted and len(held) != capacity):
                        staging.put(key := key + 1, f"v{key}")
                        held.append(key)
                        continue
                    by_key = trial.claims("keyed") and rng.random() < 0.2
                    found, words = staging.get(held[rng.integers(len(held))] if by_key else None)
                    if found not in held or words != f"v{found}":
                        expect_equal(
                            (found, words), (held[0], f"v{held[0]}"), f"an entry, with {len(held)} held"
                        )
                    held.remove(found)
        staging.expect_drained_as([(key, f"v{key}") for key in held], "at the end")


@check("staging.order-outlasts-keyed-gets", "behaviour", needs=["keyed"])
def order_outlasts_keyed_gets(trial: Trial) -> None:
    """However many entries were taken by key from among the others, keyless gets take the rest in order."""
    rng = trial.rng
    for options in [{}, *[{"ordered": True}] * trial.claims("ordered")]:
        staging, held = WordMap(trial, **options), list[int]()
        keys = iter(rng.permutation(200_000 if trial.full else 20_000).tolist())
        for turn in trial.rounds(6, 60):
            with trial.expecting("calls that need not wait to return"):
                for key in itertools.islice(keys, (40, 300, 2500)[turn % 3]):
                    staging.put(key, "v")
                    held.append(key)
                for _ in range(int(len(held) * rng.uniform(0.7, 0.9))):
                    staging.get(held.pop(rng.integers(len(held))))
                held = sorted(held) if options else held
                count = len(held) - int(rng.integers(4))
                found = [key for key, _ in staging.take(count)]
            expect_equal(
                found, held[:count], f"the keys that are left, {'smallest' if options else 'oldest'} first"
            )
            del held[:count]
