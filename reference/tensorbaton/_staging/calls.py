"""A put, get or peek in progress, and how its thread or task sleeps."""

import contextlib
import queue
from typing import Any, Protocol, TypeAlias

from . import stuck
from .layout import Array, Parts


class Alarm(Protocol):
    is_threads: bool

    def ring(self) -> bool: ...


class ThreadAlarm:
    """A ring before the sleep is remembered. A signal handler may ring in the middle of either."""

    is_threads = True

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
    is_threads = False

    def __init__(self) -> None:
        import asyncio  # slow to import, and loaded already wherever a task runs

        self._loop, self._rung, self._within = asyncio.get_running_loop(), asyncio.Event(), asyncio.timeout

    def ring(self) -> bool:
        """False if the task's loop has been closed under it, so that it will never run again."""
        try:
            self._loop.call_soon_threadsafe(self._rung.set)
        except RuntimeError:
            return False
        return True

    async def sleep(self, seconds: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with self._within(seconds):
                await self._rung.wait()
        self._rung.clear()


class Put:
    __slots__ = ("alarm", "delivered", "in_place", "key", "nbytes", "number", "parts", "sent", "whole")

    alarm: Alarm  # set once the call has to wait
    number: int  # a shared map sets these two
    sent: list[Any]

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
