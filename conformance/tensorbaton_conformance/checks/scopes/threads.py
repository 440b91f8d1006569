"""Scopes are private to each thread."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

from .. import Trial, check, expect_equal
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


@check("scopes.threads-do-not-mix", "safety")
def threads_do_not_mix(trial: Trial) -> None:
    """Threads that enter and leave scopes at the same moment never see each other's."""
    scopes = Scopes(trial)

    def run(index: int) -> None:
        for _ in range(4):
            with scopes.scope(index):
                with scopes.scope(index + 4):
                    scopes.expect([index, index + 4], f"in thread {index}'s inner scope")
                scopes.expect([index], f"in thread {index}'s outer scope")
            scopes.expect([], f"after thread {index} left its scopes")

    for _ in trial.rounds(5, 200, seconds=1):
        with trial.jitter(longest=0.0003):
            trial.together([functools.partial(run, index) for index in range(4)], "no thread to be disturbed")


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
