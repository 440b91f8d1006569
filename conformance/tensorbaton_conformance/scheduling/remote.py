"""Steers other processes. In the search, a thread stands for each, and lets it go from one place to the next.

The process reports only the places at which it can touch what processes share: mapped memory and the kernel. Its
other threads run on their own. Each report costs a round trip, and a schedule switches at only a few places. So a
program may name a sample of the places, and the process passes the others without a word.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import pickle
import select
import signal
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from types import FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from . import cpython, tearing
from .clock import real_sleep
from .debugging import look_at
from .operands import call_at
from .outside import is_asleep
from .pacing import aside, steered_thread
from .places import Kind, Place
from .threads import SLEEP, Abort, Wait, get_ident
from .tracing import Tracer, frames_from
from .watching import Watched

_SUBJECT = "<what processes share>"
_GO_ON, _LOOK = b".", b"?"
_TURNS_OF_A_LOOP = 16
_LONGEST_SILENCE = 3000  # places
_QUICK_SLEEPS = 8  # in a row. Later ones are real, since the process reads the real clock
_LOOK_INTERVAL = 0.0003  # seconds

_STRUCTURES = (ctypes.c_int.__mro__[-2],)  # the base of all of ctypes' data
_MEMORY = (mmap.mmap, memoryview, *_STRUCTURES)
_PRIVATE = {"builtins", "numpy", "tensorbaton_conformance", "_thread", "threading", "time", "posixpath"}
_PRIVATE |= {"collections", "contextlib", "functools", "itertools", "json", "math"}
_PRIVATE |= {"_operator", "re", "typing"}


class Sample(NamedTuple):
    """About one place in `step`; `salt` chooses which."""

    step: int = 1
    salt: int = 0

    def has(self, place: Place) -> bool:
        return not zlib.crc32(b"%d %d" % (self.salt, place.key)) * 0x9E3779B1 // 2**20 % self.step


def _is_shared(value: object) -> bool:
    if not issubclass(type(value), np.ndarray):
        return issubclass(type(value), _MEMORY)
    while isinstance(value, np.ndarray):
        value = value.base
    return value is not None and type(value) is not bytes


class _Reporter:
    """The process's side."""

    def __init__(self, connection: Connection, watched: Watched) -> None:
        self._connection, self._watched = connection, watched
        self._described: set[Place] = set()
        self._write: tearing.Write | None = None
        self.ident = 0  # of the thread, while it is at a job
        self.reports = False  # places; sleeps always are
        self._sample, self._sampled, self._passed = Sample(), dict[Place, bool](), 0

    def begin(self, reports: bool, sample: Sample) -> None:
        self.reports, self._passed = reports, 0
        if sample != self._sample:
            self._sample, self._sampled = sample, {}

    def step(self, place: Place, frame: FrameType) -> None:
        if get_ident() != self.ident or not self.reports:
            return
        if (write := self._write) is not None:
            self._write = None
            if place.follows is write.place:
                with write.half_done():
                    self._report(write.place, tearing.HALF_DONE)
        if not place.slots:
            return
        if (is_sampled := self._sampled.get(place)) is None:
            is_sampled = self._sampled[place] = self._sample.has(place)
        if not is_sampled:
            self._passed += 1
            if self._passed > _LONGEST_SILENCE:  # it may be in a loop that waits for another process
                self._ask("sleep", 0)
        elif self._matters(place, frame):
            self._report(place, "")
            # A thread that runs on its own would see the new values, and then the old ones again.
            if place.may_write_array and threading.active_count() == 1:
                with contextlib.suppress(Exception):  # if an operand is bad, the write itself will say so
                    target = tearing.target_at(place, frame)
                    self._write = tearing.Write(place, *target) if target and _is_shared(target[0]) else None

    def _matters(self, place: Place, frame: FrameType) -> bool:
        if place.kind is Kind.NAME:
            return issubclass(type(cpython.slot(frame, place.slots[0])), _STRUCTURES)
        if place.kind not in (Kind.CALL, Kind.STAR_CALL):
            return any(_is_shared(cpython.slot(frame, index)) for index in place.slots)
        function, arguments, keywords = call_at(place, frame)
        plain = function.__func__ if type(function) is MethodType else function
        if type(plain) is FunctionType and self._watched.table(plain.__code__, plain.__globals__):
            return False  # its own places tell
        module = getattr(plain, "__module__", None) or type(arguments[0] if arguments else plain).__module__
        is_private = str(module).partition(".")[0] in _PRIVATE
        return not is_private or any(map(_is_shared, (*arguments, *keywords.values())))

    def _report(self, place: Place, action: str) -> None:
        description = None if place in self._described else (place.file, place.line, place.words)
        self._described.add(place)
        self._ask("place", place.key, action, description)

    def sleep(self, seconds: float) -> None:
        if get_ident() == self.ident and seconds >= 0:
            self._ask("sleep", seconds)
        else:
            real_sleep(seconds)

    def _ask(self, *message: object) -> None:
        self._passed = 0
        self._connection.send_bytes(pickle.dumps(message))
        while os.read(self._connection.fileno(), 1) == _LOOK:
            look_at(next(filter(self._watched.covers, frames_from(sys._getframe()))))
            self._connection.send_bytes(b"")


def serve(connection: Connection, always_watch: Iterable[str], perform: Callable[[Any], object]) -> None:
    """Answers a `Remote`: calls `perform`, which must not raise, with each job."""
    watched = Watched((), always_watch)
    reporter = _Reporter(connection, watched)
    with contextlib.ExitStack() as undo, contextlib.suppress(EOFError):
        tracer = Tracer(watched, reporter.step, undo)
        cpython.redirect(undo, time.sleep, reporter.sleep)
        cpython.redirect(undo, os.sched_yield, lambda: reporter.sleep(0))
        while True:
            job, reports, sample = pickle.loads(connection.recv_bytes())
            reporter.begin(reports, sample)
            if reporter.reports:
                tracer.start_here()
            reporter.ident = get_ident()
            result = perform(job)
            reporter.ident = 0
            tracer.stop_here()
            sys.stdout.flush()
            connection.send_bytes(pickle.dumps(("done", result)))


class Killed(Exception):
    """The process was killed, as had been asked."""


class Remote:
    """The search's side of a process that runs `serve`."""

    news = 0  # counts the steps of any of them that are not the turns of a polling loop

    def __init__(self, connection: Connection, pid: int) -> None:
        self._connection, self._pid = connection, pid
        self._places: dict[int, Place] = {}
        self.files: set[str] = set()

    def call(self, job: object, kill_after: int | None, sample: Sample) -> Any:
        """From a steered thread. `kill_after` counts places. Raises `EOFError` if the process dies by itself."""
        me, scheduler = steered_thread()
        me.look_elsewhere, sleeps, passed = self._look, 0, 0
        with aside():
            self._connection.send_bytes(pickle.dumps((job, not scheduler.paused, sample)))
        while True:
            with aside():
                has_answered = self._answers()
            if not has_answered:
                scheduler.wait(me, Wait("the kernel", self._answers, outside=True))
            with aside():
                message = pickle.loads(self._connection.recv_bytes())
            match message:
                case "done", result:
                    return result
                case "sleep", 0:
                    scheduler.point(me, "sleep", gives_way=True)
                case "sleep", seconds:
                    sleeps += 1
                    deadline = scheduler.clock.after(min(seconds * 2**sleeps, max(seconds, 0.05)))
                    # One that polls may look at any moment, so it can see another's work half done.
                    has_news = functools.partial(lambda seen: Remote.news != seen, Remote.news)
                    scheduler.wait(me, Wait(SLEEP, has_news, deadline, outside=sleeps > _QUICK_SLEEPS))
                case "place", key, action, description:
                    if description:
                        self._places[key] = Place(Kind.CALL, key, *description)
                        self.files.add(description[0])
                    place = me.place = self._places[key]
                    visit = me.visits.get(place.inner(action := action or place.action).key, 0) + 1
                    sleeps *= visit > 1
                    Remote.news += visit <= 2
                    scheduler.point(me, action, _SUBJECT, gives_way=not visit % _TURNS_OF_A_LOOP)
                    if (passed := passed + 1) == kill_after:
                        os.kill(self._pid, signal.SIGKILL)
                        raise Killed
            if scheduler.run.failure is not None:
                raise Abort
            os.write(self._connection.fileno(), _GO_ON)

    def _look(self) -> None:
        os.write(self._connection.fileno(), _LOOK)
        self._connection.recv_bytes()

    def _answers(self) -> bool:
        """False if it sleeps in the kernel instead. A process that only waits for a core is waited for."""
        timeout = 0.0
        while not select.select([self._connection], [], [], timeout)[0]:
            if timeout and is_asleep(self._pid):
                return bool(select.select([self._connection], [], [], 0)[0])
            timeout = _LOOK_INTERVAL
        return True
