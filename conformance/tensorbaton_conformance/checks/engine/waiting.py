"""Time limits on waits, and work that runs side by side."""

import time
from collections.abc import Callable

from ...models.engine import Access
from .. import Call, Hang, Trial, check, expect, shown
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


@check("engine.reads-overlap", "behaviour", needs=["overlap"])
def reads_overlap(trial: Trial) -> None:
    """Neighbouring reads run side by side, one for each worker, also when one write releases them together."""
    rig = Rig(trial)
    write = rig.push(writes="a", held=True)
    for _ in range(2):
        reads = [rig.push("a", held=True) for _ in range(WORKERS if takes_workers(trial) else 2)]
        write.released.set()
        for read in reads:
            _expect_started(trial, read, "beside another read")
        for read in reads:
            read.released.set()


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
