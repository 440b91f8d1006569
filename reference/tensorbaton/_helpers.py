"""Threads that take over pieces of a caller's work, where there are cores to spare."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable

_offers: "queue.SimpleQueue[_Work]" = queue.SimpleQueue()
_helpers: list[threading.Thread] = []


def cores() -> int:
    return len(os.sched_getaffinity(0))


class _Work:
    __slots__ = ("busy", "errors", "pieces", "prepare")

    def __init__(self, pieces: Iterable[Callable[[], object]], prepare: Callable[[], object]) -> None:
        self.pieces, self.prepare = deque(pieces), prepare
        self.busy: list[threading.Lock] = []  # one for each helper that has come, held until it is through
        self.errors: list[BaseException] = []

    def do(self, take: Callable[[], Callable[[], object]]) -> None:
        while self.pieces:
            try:
                piece = take()
            except IndexError:
                return
            piece()

    def help(self) -> None:
        with (lock := threading.Lock()):
            self.busy.append(lock)
            try:
                self.prepare()
                self.do(self.pieces.pop)  # from the other end, so that neighbours stay in one core's cache
            except BaseException as error:
                self.errors.append(error)

    def end(self) -> None:
        self.pieces.clear()
        for lock in self.busy:
            with lock:
                pass


def share_out(
    pieces: Iterable[Callable[[], object]], threads: int, prepare: Callable[[], object] = lambda: None
) -> None:
    """Run the pieces on up to that many threads, this one among them. Each helper first calls `prepare`.

    It never waits for a helper to come. However it ends, no piece is still running.
    """
    work = _Work(pieces, prepare)
    try:
        for number in range(min(threads, len(work.pieces)) - 1):
            if number < len(_helpers) or _start_helper():
                _offers.put(work)
        work.do(work.pieces.popleft)
        work.end()
    except BaseException:
        work.end()
        raise
    if work.errors:
        raise work.errors[0]


def _start_helper() -> bool:
    thread = threading.Thread(target=_help, args=[_offers], name="tensorbaton helper", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # the program is ending, or may have no more threads
        return False
    _helpers.append(thread)
    return True


def _help(offers: "queue.SimpleQueue[_Work]") -> None:
    while True:
        offers.get().help()


def _enter_child() -> None:
    global _offers
    _offers = queue.SimpleQueue()
    _helpers.clear()


os.register_at_fork(after_in_child=_enter_child)
