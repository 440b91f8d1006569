"""What a steered thread may ask of the scheduler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .diagnosis import AFTER_THE_TEST, OTHERS
from .runs import Deadlock
from .scheduler import Scheduler
from .threads import SLEEP, Abort, Managed, Wait, current

_SETTLING_STEPS = 2_000


def is_steered() -> bool:
    return current() is not None


def has_failed() -> bool:
    """Whether the caller's schedule has failed already, so that what it does now only clears up."""
    return (me := current()) is not None and me.scheduler is not None and me.scheduler.run.failure is not None


def steered_thread() -> tuple[Managed, Scheduler]:
    if (me := current()) is None:
        raise RuntimeError("this call is for a thread that a Session steers")
    return me, me.scheduler


def point() -> None:
    """Another thread may run here, although the caller's code is not watched."""
    if (me := current()) is not None:
        me.scheduler.point(me, "its next call")


def settle(steps: int = _SETTLING_STEPS, action: str = AFTER_THE_TEST) -> None:
    """Let the other threads run until each waits or has ended, for at most `steps`. The clock does not jump."""
    me, scheduler = steered_thread()
    end = scheduler.steps + steps

    def settled() -> bool:
        now = scheduler.clock.now
        return scheduler.steps > end or all(
            thread is me or thread.away or (wait is not None and wait.deadline > now and not wait.ready())
            for thread in scheduler.threads
            for wait in [thread.wait]
        )

    scheduler.point(me, "settling", shared=False)
    if len(scheduler.threads) > 1:
        scheduler.wait(me, Wait(action, settled))


def sleep_until_a_timeout() -> None:
    """Wake just as the next timeout of another thread runs out, if it has one that could run out early."""
    if (me := current()) is not None:
        deadlines = [each.wait.deadline for each in me.scheduler.threads if each.wait and not each.wait.whole]
        if deadlines:
            me.scheduler.wait(me, Wait(SLEEP, bool, min(deadlines), whole=True))


def wait_until(condition: Callable[[], object], seconds: float) -> None:
    """For the thread that called `Session.run`. The schedule fails as a deadlock if `seconds` are not enough.

    Unlike a join, it does not sit out another thread's long timeout.
    """
    me, scheduler = steered_thread()
    run = scheduler.run
    while not condition() and run.failure is None:
        began, skipped = scheduler.clock.after(0), scheduler.skipped
        wait = Wait(OTHERS, lambda: run.failure or condition(), scheduler.clock.after(seconds), whole=True)
        if not scheduler.wait(me, wait):
            settle(action=OTHERS)
            # Time that an early timeout skipped is time that the others did not get.
            if not condition() and scheduler.skipped - skipped < (wait.deadline - began) / 2:
                me.inside, me.wait = True, wait
                scheduler.give_up(Deadlock)
                me.inside, me.error = False, None
    if run.failure is not None:
        raise Abort


@contextmanager
def unwatched() -> Iterator[None]:
    """Threads run at nearly full speed, each until it waits. That is for a long way to the state under test."""
    if (me := current()) is not None:
        me.scheduler.pause(me, True)
    try:
        yield
    finally:
        if me is not None:
            me.scheduler.pause(me, False)


@contextmanager
def aside() -> Iterator[None]:
    """The caller keeps the turn, and its locks, pipes and clocks are the real ones."""
    if (me := current()) is not None:
        me.inside = True
    try:
        yield
    finally:
        if me is not None:
            me.inside = False
