"""Threads that outlive a step, so that starting them is not timed."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any


@contextmanager
def side_by_side(functions: Sequence[Callable[[], Any]]) -> Iterator[Callable[[], list[Any]]]:
    """Gives a step that runs every function on a thread of its own and returns their values."""
    pool = ThreadPoolExecutor(len(functions))

    def step() -> list[Any]:
        return [future.result() for future in [pool.submit(function) for function in functions]]

    try:
        yield step
    finally:
        pool.shutdown(wait=False)  # after a failure, the other threads may never return
