"""Time limits on waits, and work that runs side by side."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...models.engine import Access
from .. import Call, Hang, NotOffered, Race, Threads, Trial, check, expect, search, shown
from ._rig import WORKERS, Job, Rig, takes_workers

_LIMIT = 0.05


def _waits(rig: Rig) -> list[Callable[[float], Call[object]]]:
    return [lambda limit: rig.wait("a", timeout=limit), lambda limit: rig.wait_all(timeout=limit)]


def _expect_timeout(call: Call[object]) -> None:
    expected = f"{call.name} to raise TimeoutError while the write is unfinished"
    error = call.wait(expected)
    expect(isinstance(error, TimeoutError), expected, f"it raised {shown(error)}" if error else "it returned")


@check("engine.waits-time-out", "behaviour", needs=["timeout"], basic=True)
def waits_time_out(trial: Trial) -> None:
    """A wait raises `TimeoutError` when its limit has passed, and not before; 0 means no waiting."""
    rig = Rig(trial)
    rig.push(writes="a", held=True)
    for wait in _waits(rig):
        for limit in (_LIMIT, 0):
            began = time.monotonic()
            _expect_timeout(wait(limit))
            waited = time.monotonic() - began
            expect(waited > 0.8 * limit, f"a wait of {limit} s", f"it gave up after {waited:.3f} s")


@check("engine.timeout-changes-nothing", "safety", needs=["timeout"])
def timeout_changes_nothing(trial: Trial) -> None:
    """After a wait has timed out, the operations still run, and later waits still cover them."""
    rig = Rig(trial)
    for wait in _waits(rig):
        jobs = [rig.push(writes="a", held=True), rig.push(writes="a")]
        for _ in range(2):
            expected = "a wait with a timeout to raise while the write is unfinished"
            expect(wait(0.01).wait(expected), expected, "it returned")
        jobs.append(rig.push(writes="a"))
        waiter = wait(3600)
        waiter.expect_waiting(f"{waiter.name} to wait again")
        jobs[0].released.set()
        waiter.result(f"{waiter.name} to return as soon as the writes have finished")
        for job in jobs:
            job.expect_done("after a wait for it timed out")


@check("engine.timeout-is-not-restarted", "behaviour", needs=["timeout"])
def timeout_is_not_restarted(trial: Trial) -> None:
    """Other traffic on the engine does not put off a wait's limit."""
    rig = Rig(trial)
    rig.push(writes="a", held=True)
    calls = [wait(0.25) for wait in _waits(rig)]

    def make_traffic() -> bool:
        rig.submit(int, Access(writes="b"))
        return all(call.finished for call in calls)

    trial.until(make_traffic, "waits of 0.25 s to time out while other operations come and go")
    for call in calls:
        _expect_timeout(call)


def _expect_started(trial: Trial, job: Job, why: str) -> None:
    expected = f"{job} to start {why}"
    with trial.expecting(expected):
        if not job.started.wait(trial.patience):
            raise Hang(expected, f"it had not after {trial.patience:g} s")


def _expect_side_by_side(trial: Trial, reads: list[Job], why: str) -> None:
    for read in reads:
        _expect_started(trial, read, why)
    for read in reads:
        read.released.set()


@check("engine.reads-overlap", "behaviour", needs=["overlap"])
def reads_overlap(trial: Trial) -> None:
    """Neighbouring reads run side by side, one for each worker, also when one write releases them together."""
    rig = Rig(trial)
    write = rig.push(writes="a", held=True)
    for _ in range(2):
        reads = [rig.push("a", held=True) for _ in range(WORKERS if takes_workers(trial) else 2)]
        write.released.set()
        _expect_side_by_side(trial, reads, "beside another read")


@check("engine.unrelated-work-passes", "behaviour", needs=["overlap"])
def unrelated_work_passes(trial: Trial) -> None:
    """Operations queued behind a slow one hold up neither unrelated work nor a `wait` for it."""
    rig = Rig(trial)
    rig.push("c", "a", held=True)
    for _ in range(20):
        rig.push(writes="a")
    job = rig.push(writes="b")
    rig.wait("b").result("wait(b) to return while only writes to a are unfinished")
    job.expect_done("when wait(b) returned")
    rig.wait("c").result("wait(c) to return while c is only being read")


@check("engine.workers-are-a-bound", "behaviour", needs=["overlap"])
def workers_are_a_bound(trial: Trial) -> None:
    """However pushes and finishing operations meet, no more operations run at once than there are `workers`."""
    if not takes_workers(trial):
        raise NotOffered("it takes no workers=")
    search(trial, lambda rng: _Crowd(trial, rng.randint(0, WORKERS)), programs=8, steps=150_000, unsteered=8)


@dataclass
class _Crowd(Race):
    trial: Trial
    first: int
    locks = True

    def story(self) -> str:
        return f"After {self.first} slow operations on no variable, three threads each push two more."

    def play(self) -> None:
        rig, threads = Rig(self.trial), Threads(self.trial, self.expected)
        running, counts = list[None](), list[int]()

        def operate() -> None:
            running.append(None)
            counts.append(len(running))
            time.sleep(0.01)
            running.pop()

        def push(count: int) -> None:
            for _ in range(count):
                rig.submit(operate, Access())

        push(self.first)
        threads.run([partial(push, 2)] * 3)
        threads.alone(rig.engine.wait_all)
        expect(max(counts) <= WORKERS, f"at most {WORKERS} operations at once", f"{max(counts)} ran at once")
        if self.trial.claims("close"):
            threads.alone(rig.engine.close)


def _expect_end_amid_writes(rig: Rig, jobs: list[Job], waiter: Call[object]) -> None:
    """Each of the held `jobs` is released only once a successor is queued behind it, again and again."""

    def replace_the_writes() -> bool:
        if not waiter.settle():
            for at, job in enumerate(jobs):
                jobs[at] = rig.push(writes=job.access.writes, held=True)
                job.released.set()
        return waiter.finished

    rig.trial.until(replace_the_writes, expected := f"{waiter.name} to return while later writes keep coming")
    waiter.result(expected)
    for job in jobs:
        job.released.set()


@check("engine.later-pushes-prolong-no-wait", "behaviour", needs=["bounded_waits"])
def later_pushes_prolong_no_wait(trial: Trial) -> None:
    """A wait ends though another thread keeps pushing, so that there is always an unfinished write."""
    for start in (lambda rig: rig.wait("a"), Rig.wait_all):
        rig = Rig(trial)
        jobs = [rig.push(writes="a", held=True)]
        _expect_end_amid_writes(rig, jobs, start(rig))


@check("engine.later-pushes-starve-nothing", "behaviour", needs=["bounded_waits"])
def later_pushes_starve_nothing(trial: Trial) -> None:
    """An operation that waits for a worker gets one, though later pushes could keep them all busy."""
    rig = Rig(trial, letters="abcde")
    jobs = [rig.push(writes=letter, held=True) for letter in "abcd"]
    for job in jobs if trial.claims("overlap") and takes_workers(trial) else ():
        _expect_started(trial, job, "beside unrelated operations")  # or a free worker might take the next
    rig.push(writes="e")
    _expect_end_amid_writes(rig, jobs, rig.wait("e"))


@check("engine.reads-overlap-while-closing", "behaviour", needs=["overlap", "close"])
def reads_overlap_while_closing(trial: Trial) -> None:
    """Reads that get their turn only after `close` was called still run side by side."""
    rig = Rig(trial)
    write = rig.push(writes="a", held=True)
    reads = [rig.push("a", held=True) for _ in range(WORKERS if takes_workers(trial) else 2)]
    (closing := rig.close()).settle()
    write.released.set()
    _expect_side_by_side(trial, reads, "beside another read, during close()")
    closing.result("close() to return")
