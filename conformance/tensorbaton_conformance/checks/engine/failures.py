"""Operations that raise. Any exception counts as a report of the failure."""

import functools
import gc
import queue
import string
import sys
import traceback
from concurrent.futures import CancelledError

from ...models.engine import Access
from .. import Call, NotOffered, Trial, Violation, check, expect, expect_equal, settle
from ._rig import WORKERS, Job, Rig


def _expect_report(call: Call[object], what: str) -> None:
    expected = f"{call.name} to raise {what}"
    expect(call.wait(expected), expected, "it returned as if all were well")


def _expect_skipped(*jobs: Job) -> None:
    for job in jobs:
        expect(not job.runs, f"{job} to be skipped, since it depends on a failure", "it ran")


def _fail_unobserved(rig: Rig, writes: str) -> Job:
    job = rig.push(writes=writes, fails=True)
    job.started.wait(0.5)  # only steers: an engine may leave it until somebody waits
    settle()
    return job


def _remaining_reports(rig: Rig, letters: str = "") -> list[BaseException]:
    """What comes out when the engine is asked in every way, ending with `close` if it has one."""
    errors = [rig.wait_all().wait("wait_all() to end after a failure") for _ in range(2)]
    errors += [rig.wait(letter).wait("the wait to end after a failure") for letter in letters]
    if rig.trial.claims("close"):
        errors.append(rig.close().wait("close() to end after a failure"))
    return [error for error in errors if error]


@check("engine.wait-raises-failure", "safety", needs=["errors"], basic=True)
def wait_raises_failure(trial: Trial) -> None:
    """A thread that is waiting for a write gets its failure."""
    rig = Rig(trial)
    job = rig.push(writes="a", held=True, fails=True)
    waiter = rig.wait("a")
    waiter.settle()
    job.released.set()
    _expect_report(waiter, "the failure of the write")


@check("engine.failure-is-kept", "safety", needs=["errors"])
def failure_is_kept(trial: Trial) -> None:
    """A failure is kept for a later `wait`, on whichever of the written variables."""
    for letter in "ab":
        rig = Rig(trial)
        _fail_unobserved(rig, "ab")
        _expect_report(rig.wait(letter), "the earlier failure of a write to a and b")


@check("engine.wait-all-raises-failure", "safety", needs=["errors"])
def wait_all_raises_failure(trial: Trial) -> None:
    """`wait_all` raises a failure that no wait has raised, even of an operation that writes nothing."""
    for reads, writes in (("", "a"), ("a", ""), ("", "")):
        rig = Rig(trial)
        job = rig.push(reads, writes, fails=True)
        rig.push(writes="b")
        settle()
        _expect_report(rig.wait_all(), f"the failure of {job}")


@check("engine.failure-skips-dependents", "safety", needs=["errors"])
def failure_skips_dependents(trial: Trial) -> None:
    """What reads a failed write's result is skipped, however indirectly, and a wait for it raises."""
    for queued_first in (True, False):
        rig = Rig(trial)
        cause = rig.push(writes="a", held=True, fails=True) if queued_first else _fail_unobserved(rig, "a")
        rig.push(writes="d")
        dependents = [rig.push("a"), rig.push("da", "b"), rig.push("b", "b"), rig.push("bd", "c")]
        cause.released.set()
        _expect_report(rig.wait("c"), "the failure that its write depends on")
        _remaining_reports(rig)
        _expect_skipped(*dependents)


@check("engine.failure-skips-a-long-chain", "safety", needs=["errors"])
def failure_skips_a_long_chain(trial: Trial) -> None:
    """A failure with over a thousand operations queued behind it, each on the last, skips them all."""
    rig, ran = Rig(trial), list[None]()
    cause = rig.push(writes="a", held=True, fails=True)

    def push_chain() -> None:
        for access in (Access("a", "b"), Access("b", "a")) * 600:
            rig.submit(lambda: ran.append(None), access)
            trial.advance()

    trial.start("the pushes", push_chain).result("pushes behind a running operation to return")
    cause.released.set()
    _expect_report(rig.wait("a"), "the failure at the start of the chain")
    _remaining_reports(rig)
    expect(not ran, "the whole chain to be skipped", f"{len(ran)} of its operations ran")


@check("engine.raising-does-not-free-dependents", "behaviour", needs=["errors"])
def raising_does_not_free_dependents(trial: Trial) -> None:
    """What was pushed before a failure was raised, and gets its turn only afterwards, still passes the failure on."""
    rig = Rig(trial)
    delay = rig.push(writes="d", held=True)
    _fail_unobserved(rig, "a")
    dependents = [rig.push("ad", "b"), rig.push("b", "c")]
    first = rig.wait("a")
    first.settle()
    delay.released.set()
    _expect_report(first, "the failure of the write")
    _remaining_reports(rig, "c")
    _expect_skipped(*dependents)


@check("engine.failure-spares-the-rest", "safety", needs=["errors"])
def failure_spares_the_rest(trial: Trial) -> None:
    """Work that does not depend on a failure runs, and waits for it return, however many operations fail."""
    rig = Rig(trial)
    earlier = rig.push("d", "b", held=True)
    rig.push("bd", "a", fails=True)
    for _ in range(3 * WORKERS):
        rig.push(fails=True)
    queued = rig.push("bd", "c")
    earlier.released.set()
    settle()
    rig.wait("c").result("wait(c) to return: no failed operation writes c or what it is made from")
    queued.expect_done("despite unrelated failures")
    rig.wait("a").wait("wait(a) to end")
    later = rig.push("b", "c")
    rig.wait("c").result("wait(c) to return after an unrelated failure was reported")
    later.expect_done("after an unrelated failure was reported")


@check("engine.failure-spares-earlier-work", "safety", needs=["errors"])
def failure_spares_earlier_work(trial: Trial) -> None:
    """An operation that is bound to be skipped waits its turn, and spoils nothing that was pushed before it."""
    rig = Rig(trial)
    rig.push(writes="a", fails=True)
    rig.wait("a").wait("wait(a) to end")
    slow = rig.push(writes="b", held=True)
    earlier = [rig.push("b", "c"), rig.push(writes="b")]
    rig.push("a", "b")
    settle()
    slow.released.set()
    rig.wait("c").result("wait(c) to return: c was made from b before anything spoilt b")
    _remaining_reports(rig, "b")
    for job in earlier:
        job.expect_done("though a later write to b depends on a failure")


@check("engine.exit-in-an-operation", "safety", needs=["errors"])
def exit_in_an_operation(trial: Trial) -> None:
    """Operations that call `sys.exit`, which is no `Exception`, leave no wait hanging and the engine at work."""
    rig = Rig(trial)
    for _ in range(3 * WORKERS):
        rig.submit(sys.exit, Access())
    rig.submit(sys.exit, Access(writes="a"))
    rig.wait("a").wait("wait(a) to end after its write called sys.exit()")
    later = rig.push(writes="b")
    rig.wait("b").wait("wait(b) to end after unrelated operations called sys.exit()")
    later.expect_done("after unrelated operations called sys.exit()")


@check("engine.overwriting-keeps-failure", "safety", needs=["errors"])
def overwriting_keeps_failure(trial: Trial) -> None:
    """A later write to the same variable does not make a failure disappear."""
    rig = Rig(trial)
    _fail_unobserved(rig, "a")
    rig.push(writes="a")
    settle()
    reported = rig.wait("a").wait("wait(a) to end") or _remaining_reports(rig)
    expect(reported, "some wait, or close, to raise the first write's failure", "none did")


@check("engine.no-failure-is-dropped", "safety", needs=["errors"])
def no_failure_is_dropped(trial: Trial) -> None:
    """Of two unrelated failures, reporting one does not lose the other."""
    for first, last in (("", "ab"), ("a", ""), ("b", "")):
        rig = Rig(trial)
        jobs = [_fail_unobserved(rig, letter) for letter in "ab"]
        errors = [error for letter in first if (error := rig.wait(letter).wait("the wait to end"))]
        errors += _remaining_reports(rig, last)
        text = "".join(line for error in errors for line in traceback.format_exception(error))
        told = [job for job in jobs if job.failure in text]
        # An engine that cannot carry Python's exceptions must at least raise once for each.
        if len(told) == 1 or (not told and len(errors) < 2):
            calls = [*map("wait({})".format, first), *["wait_all()"] * 2, *map("wait({})".format, last)]
            raise Violation(
                f"both failures to come out of {', '.join(calls)} and any close()",
                f"only that of {told[0]} did" if told else f"{len(errors)} of those calls raised",
            )


@check("engine.timeout-keeps-failure", "safety", needs=["errors", "timeout"])
def timeout_keeps_failure(trial: Trial) -> None:
    """A wait that times out does not use up a failure."""
    rig = Rig(trial)
    _fail_unobserved(rig, "a")
    slow = rig.push(writes="b", held=True)
    error = rig.wait_all(timeout=0.01).wait("wait_all() to time out, or raise the failure")
    slow.released.set()
    if error is None or isinstance(error, TimeoutError):
        _expect_report(rig.wait_all(), "the failure that the timed-out wait did not raise")


def _wait_for_one_failure(rig: Rig) -> list[Call[object]]:
    job = rig.push(writes="ab", held=True, fails=True)
    rig.push("a", "c")
    waiters = [rig.wait(letter) for letter in "aabc"] + [rig.wait_all()]
    settle()
    job.released.set()
    return waiters


@check("engine.failure-wakes-every-waiter", "safety", needs=["errors"])
def failure_wakes_every_waiter(trial: Trial) -> None:
    """A failure ends every wait that depends on it, and at least one of them raises."""
    errors = [call.wait(f"{call.name} to end") for call in _wait_for_one_failure(Rig(trial))]
    expect(any(errors), "a wait to raise the failure", "all returned as if all were well")


@check("engine.failure-reaches-every-wait", "behaviour", needs=["errors", "lasting_errors"])
def failure_reaches_every_wait(trial: Trial) -> None:
    """Every `wait` for a failed or skipped write raises, though another has raised already."""
    rig = Rig(trial)
    *waiters, everything = _wait_for_one_failure(rig)
    for call in waiters:
        _expect_report(call, "the failure, like the other waiting threads")
    everything.wait("wait_all() to end")
    late = rig.push("c", "d")
    for letter in "abcd":
        _expect_report(rig.wait(letter), "the failure again, since its data is still not there")
    _expect_skipped(late)


@check("engine.close-raises-failure", "safety", needs=["errors", "close"])
def close_raises_failure(trial: Trial) -> None:
    """`close` raises a failure that no wait has raised, whether it came before or during the drain."""
    rig = Rig(trial)
    _fail_unobserved(rig, "a")
    _expect_report(rig.close(), "a failure that nobody waited for")
    rig = Rig(trial)
    job = rig.push("a", held=True, fails=True)
    closing = rig.close()
    closing.settle()
    job.released.set()
    _expect_report(closing, "the failure of an operation that it drained")


@check("engine.close-after-report", "behaviour", needs=["errors", "close"])
def close_after_report(trial: Trial) -> None:
    """`close` does not raise a failure that a wait has raised."""
    rig = Rig(trial)
    rig.push(writes="a", fails=True)
    _expect_report(rig.wait("a"), "the failure of the write")
    rig.close().result("close() to return, since wait(a) raised the only failure")


class _EmptyError(Exception):
    """False, as is any error that lists its causes and has none."""

    def __len__(self) -> int:
        return 0


@check("engine.any-exception-is-a-failure", "safety", needs=["errors"])
def any_exception_is_a_failure(trial: Trial) -> None:
    """An exception that is false, or that the engine might use itself, is a failure like any other."""
    for error in (_EmptyError(), TimeoutError(), StopIteration(), queue.Empty(), CancelledError()):

        def fail(error: BaseException = error) -> None:
            raise error

        for letter in ("b", ""):
            rig = Rig(trial)
            first = rig.push(writes="a", held=True)
            rig.submit(fail, Access(writes="a"))
            dependent = rig.push("a", "b")
            first.released.set()
            call = rig.wait(letter) if letter else rig.wait_all()
            expected = f"{call.name} to raise after an operation raised {error!r}"
            expect(call.wait(expected) is not None, expected, "it returned as if all were well")
            rig.wait("b").wait("a second wait to end")
            _expect_skipped(dependent)


@check("engine.new-variables-are-clean", "safety", needs=["errors"])
def new_variables_are_clean(trial: Trial) -> None:
    """A new variable bears no failure of one that was dropped, though it may have the same address."""
    rig = Rig(trial, letters=string.ascii_lowercase)
    for letter in rig.variables:
        rig.push(writes=letter, fails=True)
        # Not by `wait`, whose frame would keep the variable for as long as the error lasts.
        _expect_report(rig.wait_all(), "the failure of the write")
    rig.variables.clear()
    gc.collect()
    rig.variables = {letter: rig.engine.variable() for letter in map(chr, range(256, 556))}
    ran: list[str] = []
    for letter in rig.variables:
        rig.submit(functools.partial(ran.append, letter), Access(writes=letter))
    _remaining_reports(rig)
    expect_equal(len(ran), len(rig.variables), "the operations on new variables that ran")


@check("engine.first-failure-stays", "behaviour", needs=["errors", "lasting_errors"])
def first_failure_stays(trial: Trial) -> None:
    """A wait goes on raising the failure that spoilt its variable, though another failure has since reached it."""
    rig = Rig(trial)
    first = rig.push(writes="a", fails=True)

    def told() -> str:
        error = rig.wait("a").wait("the wait to end after a failure")
        return "".join(traceback.format_exception(error, limit=0)) if error else ""

    if first.failure not in told():
        raise NotOffered("its errors do not tell one failure from another")
    rig.push(writes="b", fails=True)
    for reads, writes in (("b", "a"), ("", "ba"), ("", "ab")):
        rig.push(reads, writes)
        expect(
            first.failure in (seen := told()), f"wait(a) to say that {first.failure}", seen or "it returned"
        )
