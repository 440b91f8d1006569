"""The end of an engine's life."""

import contextlib
import time
from functools import partial
from pathlib import Path

import psutil

from ...models.engine import Access
from .. import Link, NotOffered, Trial, check, expect, expect_equal, settle
from ._rig import Rig, expect_fewer


@check("engine.close-drains", "safety", needs=["close"], basic=True)
def close_drains(trial: Trial) -> None:
    """`close` returns only after everything pushed has run, and threads that were waiting return too."""
    rig = Rig(trial)
    jobs = [rig.push(writes="a", held=True), rig.push("a", "b"), rig.push("b"), rig.push(writes="b")]
    waiter = rig.wait("b")
    waiter.settle()
    closing = rig.close()
    closing.expect_waiting("close() to wait for a running operation")
    jobs[0].released.set()
    closing.result("close() to return once the operations have finished")
    for job in jobs:
        job.expect_done("when close() returned")
    waiter.wait("wait(b) to end when the engine closes")


@check("engine.push-after-close", "behaviour", needs=["close"])
def push_after_close(trial: Trial) -> None:
    """A push after `close` raises and runs nothing, and other engines go on."""
    rig, other = Rig(trial), Rig(trial)
    rig.close().result("close() to return on an unused engine")
    ran: list[None] = []
    for access in (Access(writes="a"), Access()):
        refusal = trial.start("push", rig.submit, lambda: ran.append(None), access).wait("push to raise")
        expect(refusal, "a push after close() to raise", "it returned")
    settle()
    expect(not ran, "a refused function not to run", "it ran")
    job = other.push(writes="a")
    other.wait("a").result("another engine to go on working")
    job.expect_done("on another engine")


@check("engine.other-engines-are-strangers", "behaviour", needs=["close"])
def other_engines_are_strangers(trial: Trial) -> None:
    """An operation of one engine may push to another, and is refused like any caller once that is closed."""
    rig, other = Rig(trial), Rig(trial)
    accepted: list[str] = []

    def push_there(when: str) -> None:
        with contextlib.suppress(Exception):
            other.submit(lambda: None, Access(writes="a"))
            accepted.append(when)

    for when in ("open", "closed"):
        rig.submit(partial(push_there, when), Access(writes="a"))
        rig.wait("a").result(f"an operation to end that pushes to another engine, which is {when}")
        if when == "open":
            other.close().result("the other engine to close")
    expect_equal(accepted, ["open"], "the states in which the other engine accepted a push")


@check("engine.close-leaves-no-thread", "safety", needs=["close"])
def close_leaves_no_thread(trial: Trial) -> None:
    """Closed engines do not pile up threads."""
    process, count = psutil.Process(), 40  # more than a pool that all engines share would hold
    before, rigs = process.num_threads(), []
    for _ in range(count):
        rigs.append(Rig(trial))
        rigs[-1].push(writes="a")
        rigs[-1].close().result("close() to return")
    expected = f"the threads of {count} closed engines to end"
    expect_fewer(trial, lambda: process.num_threads() - before, count, expected)


@check("engine.exit-with-work-pending", "safety", needs=["clean_exit"])
def exit_with_work_pending(trial: Trial) -> None:
    """A program that ends with operations queued and the engine open exits with status 0."""
    trial.process(_leave_work_pending, fresh=True).result("the program to exit")


_open_engines: list[Rig] = []


def _leave_work_pending(trial: Trial, link: Link) -> None:
    _open_engines.append(rig := Rig(trial))
    for letter in "ab" * 5:
        rig.submit(lambda: time.sleep(0.03), Access(writes=letter))


@check("engine.exit-treats-all-work-alike", "behaviour", needs=["clean_exit"])
def exit_treats_all_work_alike(trial: Trial) -> None:
    """If a program's end waits for work that its main thread pushed, it also waits for a daemon thread's."""
    for from_daemon in (False, True):
        mark = trial.folder / f"finished-{from_daemon}"
        trial.process(_push_and_exit, mark, from_daemon, fresh=True).result("the program to exit")
        if not (from_daemon or mark.exists()):
            raise NotOffered("a program's end is not seen to wait for its work")
        expect(mark.exists(), "work that a daemon thread pushed to finish", "the program ended first")


def _push_and_exit(trial: Trial, link: Link, mark: Path, from_daemon: bool) -> None:
    def work() -> None:
        time.sleep(0.7)  # longer than it takes to end a program that does not wait
        mark.touch()

    def push() -> None:
        _open_engines.append(rig := Rig(trial))
        rig.submit(work, Access(writes="a"))

    trial.start("the push", push).result("a push to return") if from_daemon else push()
