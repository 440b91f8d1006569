"""The engine's own cost: operations that do next to nothing, in chains on a variable each."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tensorbaton_conformance.checks import expect_equal

from ..case import Baseline, Bench, Case, Workload
from .threads import side_by_side

_OPERATIONS = 256
_Push = Callable[[Callable[[], None]], object]


@contextmanager
def _chains(chains: list[tuple[_Push, Callable[[], object]]]) -> Iterator[Workload]:
    """Each chain is a way to push and a way to wait, used by a thread of its own."""
    length = _OPERATIONS // len(chains)

    def run(push: _Push, wait: Callable[[], object]) -> list[int]:
        log: list[int] = []
        for number in range(length):
            push(functools.partial(log.append, number))
        wait()
        return log.copy()

    def verify(logs: list[list[int]]) -> None:
        expect_equal(logs, [list(range(length))] * len(chains), "the order in which each chain ran")

    with side_by_side([functools.partial(run, *chain) for chain in chains]) as step:
        yield Workload(step, verify, operations=_OPERATIONS)


@contextmanager
def _push_wait(bench: Bench, threads: int) -> Iterator[Workload]:
    engine = bench.impl.Engine()
    shared = engine.variable()
    chains: list[tuple[_Push, Callable[[], object]]] = [
        (functools.partial(engine.push, reads=[shared], writes=[own]), functools.partial(engine.wait, own))
        for own in [engine.variable() for _ in range(threads)]
    ]
    with _chains(chains) as workload:
        yield workload


@contextmanager
def _executor(bench: Bench, threads: int) -> Iterator[Workload]:
    # One worker, the only way in which an executor keeps a chain in order.
    with (
        ThreadPoolExecutor(1) as pool,
        _chains([(pool.submit, lambda: pool.submit(int).result())] * threads) as work,
    ):
        yield work


CASES = [
    Case(
        "engine.push-wait",
        _push_wait,
        {"threads": threads},
        [Baseline("ThreadPoolExecutor", "peer", _executor)],
        unit="operations",
        contended=True,
        full=threads == 2,
    )
    for threads in (1, 2, 4)
]
