"""A put, get or peek in progress, and how its thread or task sleeps."""

import queue
import threading
from typing import Any, Protocol, TypeAlias

from . import stuck
from .layout import Array, Parts


class Alarm(Protocol):
    in_thread: bool

    def ring(self) -> bool: ...


class ThreadAlarm:
    """A ring before the sleep is remembered. A signal handler may ring in the middle of either."""

    in_thread = True

    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def ring(self) -> bool:
        if self._rings.empty():
            self._rings.put(None)
        if stuck.exiting:
            stuck.stuck.clear()
        return True

    def sleep(self, seconds: float | None) -> bool:
        """Whether it rang."""
        try:
            self._rings.get(timeout=seconds)
        except queue.Empty:
            return False
        return True


class TaskAlarm:
    in_thread = False

    def __init__(self) -> None:
        import asyncio  # slow to import, and loaded already wherever a task runs

        self._loop, self._current_task = asyncio.get_running_loop(), asyncio.current_task
        self._thread, self._rung = threading.get_ident(), False
        self._sleep: asyncio.Future[None] | None = None

    def ring(self) -> bool:
        """False if the task's loop has been closed under it, so that it will never run again."""
        if self._rung:
            return not self._loop.is_closed()
        try:
            # Outside a task the loop may be asleep, though on its own thread: a signal handler can ring.
            if self._thread == threading.get_ident() and self._current_task(self._loop):
                self._wake()
            else:
                self._loop.call_soon_threadsafe(self._wake)
        except RuntimeError:
            return False
        return True

    def _wake(self) -> None:
        if self._sleep and not self._sleep.done():
            self._sleep.set_result(None)
        self._rung = True

    async def sleep(self, seconds: float | None) -> None:
        self._sleep = self._loop.create_future()
        timer = None if seconds is None else self._loop.call_later(seconds, self._wake)
        try:
            if not self._rung:
                await self._sleep
        finally:
            self._rung, self._sleep = False, None
            if timer:
                timer.cancel()


class Put:
    __slots__ = (
        "alarm",
        "delivered",
        "in_place",
        "key",
        "leases",
        "nbytes",
        "number",
        "parts",
        "sent",
        "whole",
    )

    alarm: Alarm  # set once the call has to wait
    number: int  # a shared map sets these three
    sent: list[Any]
    leases: list[Any]

    def __init__(self, key: int, parts: Parts, nbytes: int, whole: bool, in_place: bool = False) -> None:
        self.in_place = in_place  # the map made the parts, for `putting`
        self.key = key
        self.parts = parts
        self.nbytes = nbytes
        self.whole = whole
        self.delivered = False  # a get has taken the parts straight from this call


class Read:
    """A get, or a peek if it does not take."""

    __slots__ = ("alarm", "arrays", "found", "handed", "key", "number", "positions", "takes")

    alarm: Alarm  # set once the call has to wait
    number: int  # a shared map sets it
    found: int  # the key and the arrays are set once the call has succeeded
    arrays: list[Array]

    def __init__(self, key: int | None, positions: tuple[int, ...], takes: bool) -> None:
        self.key = key
        self.positions = positions
        self.takes = takes
        self.handed: Put | None = None  # a put that has left its parts for this call to collect


Call: TypeAlias = Put | Read
