"""Push order on each variable, and what a wait covers."""

import functools
import gc
import threading
import weakref

import numpy as np

from ...models.engine import Access
from .. import Trial, check, expect, expect_equal, settle
from ._rig import Job, Rig, expect_fewer, new_engine
from ._scripts import NEWEST, OLDEST, Wait, expect_in_order

READ, WRITE = Access(reads="a"), Access(writes="a")


@check("engine.runs-what-is-pushed", "safety", basic=True)
def runs_what_is_pushed(trial: Trial) -> None:
    """`push` returns without waiting for the function, which has run once by the time `wait_all` returns."""
    rig = Rig(trial)
    job = rig.push(writes="a", held=True)
    waiter = rig.wait_all()
    waiter.expect_waiting("wait_all() to wait for an operation that has not finished")
    job.released.set()
    waiter.result("wait_all() to return once the operation has finished")
    job.expect_done("when wait_all() returned")


@check("engine.read-after-write", "safety")
def read_after_write(trial: Trial) -> None:
    """A read waits for every earlier write, whether running or still queued."""
    expect_in_order(
        trial,
        [WRITE, READ, READ],
        [READ, WRITE, READ],
        [WRITE, WRITE, OLDEST, READ],
        [WRITE, READ, WRITE, OLDEST, READ],
    )


@check("engine.write-after-read", "safety")
def write_after_read(trial: Trial) -> None:
    """A write waits for every earlier read, in whichever order those finish."""
    expect_in_order(
        trial,
        [READ, READ, READ, WRITE],
        [READ, READ, READ, WRITE, OLDEST, OLDEST],
        [WRITE, READ, READ, OLDEST, NEWEST, WRITE],
    )


@check("engine.write-after-write", "safety")
def write_after_write(trial: Trial) -> None:
    """Writes to a variable run one at a time, in push order."""
    expect_in_order(trial, [WRITE] * 5, [WRITE, WRITE, OLDEST, WRITE], [WRITE, OLDEST, WRITE, WRITE])


@check("engine.waits-on-every-variable", "safety")
def waits_on_every_variable(trial: Trial) -> None:
    """An operation on several variables waits its turn on each, and holds its place on each meanwhile."""
    writes = [Access(writes=letter) for letter in "abc"]
    expect_in_order(
        trial,
        [*writes, Access("ab", "c")],
        [*writes, Access("", "abc"), OLDEST, OLDEST],
        [WRITE, Access("a", "b"), Access("b", "c"), Access("c")],
        [WRITE, Access("ab"), Access(writes="b")],
        [Access(writes="abc"), Access("a"), Access("b"), Access("c")],
    )


@check("engine.many-dependencies", "safety")
def many_dependencies(trial: Trial) -> None:
    """A write waits for one slow read among hundreds, and an operation for one busy variable among hundreds."""
    letters = "a" + "".join(map(chr, range(0x100, 0x100 + 299)))  # past a count in one byte
    rig = Rig(trial, letters=letters)

    def expect_held_back(slow: Job, access: Access, what: str) -> None:
        overtook: list[bool] = []
        rig.submit(lambda: overtook.append(not slow.finished), access)
        settle()
        slow.released.set()
        rig.wait_all().result(f"{what} to run")
        expect(
            overtook == [False], f"{what} to run once, after it", f"it ran early, or {len(overtook)} times"
        )

    for before in (0, 255):
        for _ in range(before):
            rig.submit(int, READ)
        slow = rig.push("a", held=True)
        for _ in range(299 - before):
            rig.submit(int, READ)
        expect_held_back(
            slow, WRITE, f"a write that follows 300 reads, of which number {before + 1} is slow,"
        )
    for access in (Access(reads=letters[::-1]), Access(writes=letters)):
        expect_held_back(rig.push(writes="a", held=True), access, "an operation on 300 variables, one busy,")
    if trial.claims("overlap"):  # with each of the other reads over before the next is pushed
        rig = Rig(trial, letters=letters[:2])
        slow = rig.push("a", held=True)
        for _ in range(299):
            rig.submit(int, Access("a", letters[1]))
            rig.engine.wait(rig.variables[letters[1]])
        expect_held_back(slow, WRITE, "a write that follows one slow read and 299 that have finished")


@check("engine.repeated-variables", "safety")
def repeated_variables(trial: Trial) -> None:
    """A variable that is listed twice counts once."""
    expect_in_order(trial, [Access(writes="aa"), Access("aa"), READ, Access("bb", "aca"), WRITE, Wait("a")])


@check("engine.read-and-written", "safety")
def read_and_written(trial: Trial) -> None:
    """A variable that is both read and written counts as written."""
    both = Access("a", "a")
    expect_in_order(trial, [both, Wait("a"), READ], [READ, both, both, WRITE])


@check("engine.wait-covers-writes", "safety")
def wait_covers_writes(trial: Trial) -> None:
    """`wait(v)` returns only after every write to `v` pushed before it, running or queued."""
    expect_in_order(
        trial,
        [WRITE, WRITE, WRITE, Wait("a")],
        [WRITE, WRITE, OLDEST, Wait("a")],
        [READ, WRITE, READ, Wait("a")],
        [WRITE, Access("a", "bc"), Access(writes="d"), Wait("b"), Wait("c")],
    )


@check("engine.wait-all-covers-all", "safety")
def wait_all_covers_all(trial: Trial) -> None:
    """`wait_all` returns only after everything pushed before it, reads and operations on no variable too."""
    expect_in_order(
        trial,
        [READ],
        [Access()],
        [WRITE, Access(writes="b"), READ],
        [WRITE, Wait(), Access(writes="b"), NEWEST],
        [WRITE, Wait(), OLDEST, WRITE],
    )


@check("engine.every-waiter-wakes", "safety")
def every_waiter_wakes(trial: Trial) -> None:
    """Any number of threads may wait, and each returns once its operations have finished."""
    waiters = [Wait("a"), Wait("b"), Wait("a"), Wait(), Wait("b"), Wait()]
    expect_in_order(trial, [WRITE, Access(writes="b"), *waiters], [WRITE, *[Wait("a")] * 6, WRITE])


@check("engine.nothing-to-wait-for", "safety")
def nothing_to_wait_for(trial: Trial) -> None:
    """Waits return on a new engine, on a variable never written, and again after the work is done."""
    rig = Rig(trial)
    for access in (READ, WRITE, READ):
        for _ in range(2):
            rig.wait("a").result("wait(a) to return with no write pending")
            rig.wait_all().result("wait_all() to return with nothing pending")
        job = rig.push(access.reads, access.writes)
        rig.wait_all().result("wait_all() to return")
        job.expect_done("when wait_all() returned")


@check("engine.push-from-inside", "safety")
def push_from_inside(trial: Trial) -> None:
    """An operation may push another, on its own variable too: that one runs after it, or is refused."""
    rig = Rig(trial)
    events: list[str] = []

    def parent() -> None:
        try:
            rig.submit(lambda: events.append("child"), WRITE)
        except Exception:
            events.append("refused")
        events.append("parent")

    rig.submit(parent, WRITE)
    for _ in range(2):  # the first need not cover the child
        rig.wait_all().result("wait_all() to return after an operation pushed another")
    if "refused" not in events:
        expect_equal(events, ["parent", "child"], "the order in which they finished")


@check("engine.long-backlog", "safety", deadline=180)
def long_backlog(trial: Trial) -> None:
    """Over a thousand pushes behind a running operation return at once, and then all run, in order."""
    rig, length = Rig(trial), 1100  # past Python's recursion limit, and a queue of 1024
    first = rig.push(writes="a", held=True)
    order: list[int] = []
    repeated = functools.partial(order.append, -1)  # one function object, pushed many times
    expected = [number if number % 5 > 1 else -1 for number in range(length)]
    with trial.expecting("push to return at once, however much is queued"):
        for number in expected:
            rig.submit(repeated if number < 0 else functools.partial(order.append, number), WRITE)
    first.released.set()
    with trial.expecting("the backlog to drain"):
        rig.engine.wait(rig.variables["a"])
    expect_equal(np.array(order), np.array(expected), "the order of the writes when wait(a) returned")


@check("engine.forgets-finished-work", "safety")
def forgets_finished_work(trial: Trial) -> None:
    """Operations run even if their variables are dropped, and what they captured is freed afterwards."""
    engine, count = new_engine(trial), 100
    arrays: list[weakref.ref[object]] = []
    ran = threading.Semaphore(0)
    with trial.expecting("operations on dropped variables to finish"):
        for number in range(count):
            if number % 10 == 0:  # an engine that numbers its variables may keep the last write of each
                writes = [engine.variable()]
            array = np.zeros(8)
            arrays.append(weakref.ref(array))
            engine.push(lambda _=array: ran.release(), reads=[], writes=list(writes))  # type: ignore[misc]
        writes.clear()
        engine.wait_all()
    expect(all(ran.acquire(blocking=False) for _ in arrays), f"{count} operations to run", "fewer did")

    def alive() -> int:
        gc.collect()
        return sum(array() is not None for array in arrays)

    expect_fewer(trial, alive, count // 2, f"the arrays captured by {count} finished operations to be freed")
