"""Many threads at once, with seeded pauses inside the implementation."""

import functools
import random
import sys
import time
from collections.abc import Callable, Sequence

from ... import histories
from ...models.engine import Access, PushOrder, Unfinished, removable, with_runs_split
from .. import NotRun, Trial, Violation, check, expect, expect_equal, expect_raises
from .._overtaking import Scene, overtake
from ._rig import Rig
from ._scripts import Wait, random_access


def _push_from_threads(trial: Trial, letters: str, pushes: int) -> None:
    """Four threads write the same variables, listed in opposite orders."""
    rig = Rig(trial, letters=letters)
    events: list[tuple[int, int]] = []

    def operate(thread: int, number: int) -> None:
        events.append((thread, number))
        time.sleep(0)
        events.append((thread, number))

    def push(thread: int) -> None:
        access = Access(writes=letters[:: 1 if thread % 2 else -1])
        for number in range(pushes):
            rig.submit(functools.partial(operate, thread, number), access)

    trial.together([functools.partial(push, thread) for thread in range(4)], "every push to return")
    with trial.expecting("all to run: pushes that queue in opposite orders on two variables never do"):
        rig.engine.wait_all()
    expect(events[::2] == events[1::2], "the writes to run one at a time", "two of them overlapped")
    for thread in range(4):
        seen = [number for pusher, number in events[::2] if pusher == thread]
        expect_equal(seen, list(range(pushes)), f"the order in which thread {thread}'s writes ran")


@check("engine.push-is-atomic", "safety")
def push_is_atomic(trial: Trial) -> None:
    """Pushes from different threads take the same order on all the variables that they share."""
    for _ in trial.rounds(6, 300, seconds=0.7):
        with trial.jitter():
            _push_from_threads(trial, "abcd", 3)


@check("engine.contended-pushes", "safety")
def contended_pushes(trial: Trial) -> None:
    """Of many writes pushed by several threads at full speed, none is lost, repeated or overlapped."""
    sys.setswitchinterval(1e-5)
    for _ in trial.rounds(4, 200, seconds=0.5):
        _push_from_threads(trial, "abcdefgh", 50)


@check("engine.no-lost-wake-up", "safety")
def no_lost_wake_up(trial: Trial) -> None:
    """A push or wait that comes just as an operation finishes is neither lost nor let through early."""

    # Each thread has an engine to itself, since any other traffic would make up for a lost wake-up.
    def drive(seed: int) -> None:
        rig, chance = Rig(trial), random.Random(seed)
        done: list[None] = []

        def operate() -> None:
            time.sleep(chance.random() * 0.001)
            done.append(None)

        for number in trial.rounds(40, 3000, seconds=1.2):
            done.clear()
            count = chance.randint(1, 2)
            for _ in range(count):
                rig.submit(operate, Access(writes="a"))
                time.sleep(chance.random() * 0.001)
            if number % 2:
                rig.engine.wait_all()
            else:
                rig.engine.wait(rig.variables["a"])
            expect_equal(len(done), count, "the number of writes finished when the wait returned")

    with trial.jitter():
        drivers = [functools.partial(drive, int(seed)) for seed in trial.rng.integers(2**32, size=8)]
        trial.together(drivers, "every operation to run and every wait to return")


@check("engine.overtaken-by-a-finish", "safety")
def overtaken_by_a_finish(trial: Trial) -> None:
    """At whichever line of a push or a wait the earlier write finishes, the push runs and the wait returns."""

    def scene(call: Callable[[Rig], object]) -> Scene:
        rig = Rig(trial, letters="a")
        write = rig.push(writes="a", held=True)

        def first() -> None:
            call(rig)
            write.expect_done("when the wait returned")

        return Scene(first, write.released.set, lambda *_: None)

    def push_and_wait(rig: Rig) -> None:
        ran: list[None] = []
        rig.submit(lambda: ran.append(None), Access(writes="a"))
        rig.engine.wait(rig.variables["a"])
        expect_equal(len(ran), 1, "the number of times that the second write had run when wait(a) returned")

    for call in (push_and_wait, lambda rig: rig.engine.wait_all()):
        overtake(trial, functools.partial(scene, call), "the wait to return once the writes can finish")


@check("engine.racing-failure-is-reported", "safety", needs=["errors"])
def racing_failure_is_reported(trial: Trial) -> None:
    """A push or wait that comes just as a write fails still meets the failure."""

    def drive(number: int, delay: float) -> None:
        rig, ran = Rig(trial, letters="ab"), list[None]()
        rig.submit(lambda: 1 / 0, Access(writes="a"))
        time.sleep(delay)
        if number % 2:
            rig.submit(lambda: ran.append(None), Access("a", "b"))
        wait = functools.partial(rig.engine.wait, rig.variables["ab"[number % 2]])
        expect_raises(
            wait if number % 4 < 2 else rig.engine.wait_all, "the wait to raise the write's failure"
        )
        expect(not ran, "a read of the failed write's result to be skipped", "it ran")

    for _ in trial.rounds(5, 40, seconds=1):
        with trial.jitter(chance=0.4):
            drivers = [functools.partial(drive, number, trial.rng.random() * 0.004) for number in range(16)]
            trial.together(drivers, "every wait to end")


@check("engine.histories-are-linearizable", "safety")
def histories_are_linearizable(trial: Trial) -> None:
    """Whatever threads push and wait for at once, one order of the pushes explains every run and wait."""
    waits = [Wait("a"), Wait("b"), Wait()]
    decided = 0
    for number in trial.rounds(20, 500, seconds=1):
        plans = [
            [
                random_access(trial.rng, "ab") if trial.rng.random() < 0.75 else waits[trial.rng.integers(3)]
                for _ in range(4)
            ]
            for _ in range(3)
        ]
        # Pauses slow the pushes down, so it is the rounds without them that build up a queue.
        with trial.jitter(chance=0.2 if number % 2 else 0):
            history = _record(trial, plans)
        verdict = _judge(history)
        if verdict is histories.Verdict.ILLEGAL:
            shortest = histories.shrink(
                history, lambda part: _judge(part) is histories.Verdict.ILLEGAL, removable
            )
            raise Violation(
                "some order of the pushes to explain this history", "none does", histories.render(shortest)
            )
        decided += verdict is histories.Verdict.LEGAL
    if not decided:
        raise NotRun("the search ran out of its budget on every history", undecided=True)


def _judge(history: histories.History) -> histories.Verdict:
    return histories.linearizable(with_runs_split(history), PushOrder(), budget=50_000)


def _record(trial: Trial, plans: Sequence[Sequence[Access | Wait]]) -> histories.History:
    rig, recorder = Rig(trial), histories.Recorder()
    unfinished: dict[str, Access] = {}

    def operate(name: str) -> None:
        recorder.call("run", lambda _: time.sleep(0.003), name)
        unfinished.pop(name, None)

    def wait(letter: str) -> None:
        ticket = recorder.begin("wait", letter) if letter else recorder.begin("wait_all")
        if letter:
            rig.engine.wait(rig.variables[letter])
        else:
            rig.engine.wait_all()
        late = tuple(name for name, access in unfinished.copy().items() if letter in access.writes)
        recorder.end(ticket, Unfinished(late))

    def follow(thread: int) -> None:
        for position, step in enumerate(plans[thread]):
            if isinstance(step, Wait):
                wait(step.letter)
                continue
            name = f"op{thread}.{position}"
            unfinished[name] = step
            ticket = recorder.begin("push", name, step)
            rig.submit(functools.partial(operate, name), step)
            recorder.end(ticket)

    trial.together(
        [functools.partial(follow, thread) for thread in range(len(plans))], "every call to return"
    )
    trial.start("main", wait, "").result("wait_all() to return")
    return recorder.history()
