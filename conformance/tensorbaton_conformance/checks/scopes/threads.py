"""Scopes are private to each thread."""

import functools
import itertools
import operator
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from ...gpu import cuda_has_started
from .. import Link, NotOffered, Race, Threads, Trial, check, expect_equal, search
from .._growth import expect_no_growth
from ._kinds import Scopes


@check("scopes.new-thread-starts-empty", "safety")
def new_thread_starts_empty(trial: Trial) -> None:
    """A thread started inside a scope starts outside any, and its own scopes do not reach its starter."""
    scopes = Scopes(trial)

    def run() -> None:
        scopes.expect([], "in a thread started inside a scope")
        with scopes.scope(2):
            scopes.expect([2], "in that thread's own scope")
        scopes.expect([], "after that thread left its scope")

    with scopes.scope(1):
        trial.start("the new thread", run).result("scopes to work in a new thread")
        scopes.expect([1], "after the thread ended")


@check("scopes.pool-jobs-start-empty", "safety")
def pool_jobs_start_empty(trial: Trial) -> None:
    """A pool's job sees no scope of the code that started its worker, nor of an earlier job that failed."""
    scopes = Scopes(trial)

    def fail() -> None:
        with scopes.scope(2):
            raise KeyError

    with ThreadPoolExecutor(1) as pool:
        with scopes.scope(1):
            pool.submit(fail).exception()
        pool.submit(scopes.expect, [], "in a later job of the same worker").result()


@check("scopes.die-with-their-thread", "safety")
def die_with_their_thread(trial: Trial) -> None:
    """A scope left open by a thread that has ended is not seen by the next thread, which may reuse its id."""
    scopes = Scopes(trial)
    left_open = []

    def run() -> None:
        scopes.expect([], "in a new thread, after others ended inside their scopes")
        left_open.append(scopes.scope(1))
        left_open[-1].__enter__()

    for _ in range(20):
        with ThreadPoolExecutor(1) as pool:  # leaving it joins the thread, which frees the id
            pool.submit(run).result()


@dataclass
class _Nesting(Race):
    """Each thread has a list of ways to enter a scope, and enters each inside the one before."""

    trial: Trial
    threads: list[list[str]]

    def story(self) -> str:
        return "\n".join(
            f"thread {'ABCD'[at]}: {', then '.join(ways)}" for at, ways in enumerate(self.threads)
        )

    def play(self) -> None:
        scopes = Scopes(self.trial)
        shared = [kind.scope(9) for kind in scopes.kinds]
        decorated = carried = operator.call
        for kind in scopes.kinds * self.trial.claims("decorator"):
            decorated = kind.scope(8)(lambda body, inner=decorated: inner(body))
        if self.trial.claims("carry"):
            with scopes.scope(7):
                carried = self.trial.impl.carry_scopes(operator.call)

        def nest(own: int, ways: list[str], opened: list[int]) -> None:
            scopes.expect(opened, f"in thread {own}")
            if not ways:
                return
            inner = functools.partial(nest, own, ways[1:])
            if ways[0] == "a shared decorated function":
                decorated(lambda: inner([*opened, 8]))
            elif ways[0] == "a shared carried function":
                carried(lambda: inner([7]))
            else:
                is_shared = ways[0] == "a shared scope"
                with suppress(KeyError), ExitStack() as stack:
                    for scope in shared if is_shared else [scopes.scope(own)]:
                        stack.enter_context(scope)
                    inner([*opened, 9 if is_shared else own])
                    if ways[0] == "a scope left by an exception":
                        raise KeyError
            scopes.expect(opened, f"after thread {own} left {ways[0]}")

        scripts = [functools.partial(nest, own, ways, []) for own, ways in enumerate(self.threads)]
        Threads(self.trial, self.expected).run(scripts)


@check("scopes.threads-do-not-mix", "safety")
def threads_do_not_mix(trial: Trial) -> None:
    """Wherever threads interrupt each other as they enter and leave scopes, none sees another's."""
    shared = {"reuse": "a shared scope", "decorator": "a shared decorated function"}
    shared["carry"] = "a shared carried function"
    ways = [
        "a scope",
        "a scope left by an exception",
        *(shared[name] for name in shared if trial.claims(name)),
    ]

    def draw(rng: random.Random) -> Race:
        few = rng.choices(ways, k=2)
        return _Nesting(trial, [rng.choices(few, k=rng.randint(1, 3)) for _ in range(rng.randint(2, 4))])

    for nested in itertools.product(ways, repeat=3):  # one thread can go wrong by itself, too
        _Nesting(trial, [list(nested)]).play()
    search(trial, draw, programs=80, steps=600_000, unsteered=200)


@check("scopes.carry", "behaviour", needs=["carry"])
def carry(trial: Trial) -> None:
    """A carried function runs in the scopes it was bound in, on many threads at once, and leaves none."""
    scopes = Scopes(trial)
    both_inside = threading.Barrier(2)

    def body(number: int) -> int:
        scopes.expect([1, 2], "in a carried function")
        with scopes.scope(number):
            both_inside.wait()
            scopes.expect([1, 2, number], "in a carried function's own scope")
        return number

    def run(number: int) -> None:
        with scopes.scope(7):
            expect_equal(carried(number), number, "the carried function's result")
            scopes.expect([7], "after a carried function returned")

    with scopes.scope(1), scopes.scope(2):
        carried = trial.impl.carry_scopes(body)
    trial.together([functools.partial(run, number) for number in (3, 4)], "both calls to return")


@check("scopes.carry-hides-the-callers-scopes", "behaviour", needs=["carry"])
def carry_hides_the_callers_scopes(trial: Trial) -> None:
    """A function that was bound outside any scope of a kind sees none of its caller's, even if it raises."""
    scopes = Scopes(trial)

    def body(bound: list[Any], *, fails: bool) -> None:
        for kind in scopes.kinds:
            kind.expect([1] * (kind in bound), "in a carried function")
        if fails:
            raise KeyError

    for bound, fails in itertools.product([[], *([kind] for kind in scopes.kinds)], (False, True)):
        with bound[0].scope(1) if bound else ExitStack():
            carried = trial.impl.carry_scopes(body)
        with scopes.scope(7):
            with suppress(KeyError):
                carried(bound, fails=fails)
            scopes.expect([7], "after a carried function ended")
        scopes.expect([], "after the caller left its scope")


@check("scopes.leave-nothing-behind", "safety")
def leave_nothing_behind(trial: Trial) -> None:
    """Memory levels off however many scopes are entered and left, also inside another, or by an exception."""
    scopes = Scopes(trial)

    def step(number: int) -> None:
        with suppress(KeyError), scopes.scope(number % 100):
            if number % 2:
                raise KeyError

    expect_no_growth(trial, step, "scopes are entered and left")
    with scopes.scope(1):
        expect_no_growth(trial, step, "scopes are entered and left inside another")


@check("scopes.forked-child-keeps-scopes", "behaviour")
def forked_child_keeps_scopes(trial: Trial) -> None:
    """A forked child is in the scopes of the thread that forked."""
    scopes = Scopes(trial)

    def in_child(trial: Trial, link: Link) -> None:
        scopes.expect([1], "in a forked child")
        with scopes.scope(2):
            scopes.expect([1, 2], "in a forked child's own scope")

    if cuda_has_started():
        raise NotOffered("CUDA does not survive a fork")
    with scopes.scope(1):
        trial.process(in_child).result("the child to end")
