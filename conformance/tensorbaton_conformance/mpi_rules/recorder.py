"""A rank's record of its calls, and the thread that sends it to the judge.

A call only appends to a list. Sending each one would cost more than the call itself.
"""

import itertools
import re
import sys
import threading
from _thread import allocate_lock, get_ident, start_new_thread
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from mpi4py import MPI

from .buffers import COPIED_WHOLE, Buffer, InFlight
from .calls import BEGUN, FAULT, RECEIVE, Batch, Call, Communicator, Event, Site, Wait
from .communicators import Known

BEAT_SECONDS = 0.1
_MPI4PY = str(Path(MPI.__file__).parent) + "/"
_MOST_CALLS_KEPT = 4096
_FRAMES_SEARCHED = 16
_ONLY_DELIVERING = ("Ibcast", "Iscatter")
_MOST_FORETOLD = 64  # calls in each test
_THOROUGH_CALLS = 2  # from each line in each test, which watch all of a large buffer
_THOROUGH_BYTES = 64 << 20
_COMPARED_IN_FULL = (
    32  # with more buffers in flight, only those that start at one address are seen to overlap
)


class Pending:
    """An operation whose request has not been completed."""

    __slots__ = ("buffer", "call", "cancelled", "keeper", "number", "request", "starts", "watched")

    def __init__(self, number: int, call: Call, request: Any, keeper: object) -> None:
        self.number = number
        self.call = call
        self.request = request
        self.keeper = keeper
        """What was being set up when it began, and may complete it after the test."""
        self.buffer: Buffer | None = None
        self.watched: InFlight | None = None
        self.starts: list[int] = []
        self.cancelled = False


class Recorder:
    """There is one in a process. Threads share it without a lock: each step is one operation on a list or dict."""

    def __init__(self) -> None:
        self.checking = False
        self.unbuffered = False
        self.keeper: object = None
        self.log: list[Event] = []
        self.numbers = itertools.count()
        self.waiting: dict[int, Wait] = {}
        """By thread."""
        self.pending: dict[int, Pending] = {}
        """By the id of the request. Its handle will not do, since completed sends may share one."""
        self.unchecked_requests: list[MPI.Request] = []
        self.used: dict[str, Known] = {}
        self._spans: dict[int, dict[Pending, tuple[int, bool]]] = {}
        """By the address at which a buffer in flight starts: its end, and whether MPI writes it."""
        self._calls: dict[tuple[Any, ...], Call] = {}
        self._foretold: set[tuple[Any, ...]] = set()
        self._large: dict[Site, int] = {}
        self._new: list[Communicator] = []
        self._test_file = ""
        self._session: _Sender | None = None

    def start(self, send: Callable[[Batch], object], test_file: str, harmless_threads: str) -> None:
        """Threads whose names match `harmless_threads` never call MPI."""
        for known in self.used.values():
            known.announced = False
        self.used, self._large, self._test_file = {}, {}, test_file
        self.log.clear()
        self._foretold.clear()
        self._calls.clear()
        self._new.clear()
        for one in list(self.pending.values()):
            if not one.request or isinstance(
                one.request, MPI.Prequest
            ):  # unchecked code may have completed it
                self.release(one)
        self._session = _Sender(self, send, harmless_threads)
        self.checking = True

    def finish(self) -> bool:
        """The test's own thread is done. Others are recorded until `stop`. Returns whether none can act."""
        assert self._session
        return self._session.finish()

    def stop(self) -> None:
        self.checking = False
        if self._session:
            self._session.stop()
        self._session = None

    def hold(self, held: bool) -> None:
        """While held, the sending thread does not wake."""
        if self._session:
            self._session.busy.acquire() if held else self._session.busy.release()

    def take(self, events: int) -> tuple[list[Communicator], list[Event]]:
        taken = self._new[:], self.log[:events]
        del self._new[: len(taken[0])], self.log[:events]
        if len(self._calls) > _MOST_CALLS_KEPT:
            self._calls = {}
        return taken

    def site(self) -> Site:
        """Where the program called the wrapper that called the caller."""
        frame: Any = sys._getframe(3)
        while (file := frame.f_code.co_filename).startswith(_MPI4PY) and frame.f_back:
            frame = frame.f_back
        line, test_file = frame.f_lineno, self._test_file
        if file != test_file:
            for _ in range(_FRAMES_SEARCHED):
                if (frame := frame.f_back) is None:
                    break
                if frame.f_code.co_filename == test_file:
                    return file, line, test_file, frame.f_lineno
        return file, line, "", 0

    def call(self, known: Known | None, *fields: Any) -> Call:
        """Equal calls are one object, which a batch holds once."""
        if known is not None and not known.announced:
            known.announced, self.used[known.key] = True, known
            self._new.append(known.about)
        if call := self._calls.get(fields):
            return call
        call = self._calls[fields] = Call(*fields)
        # MPI aborts on some mismatches, and the record would be lost. The first call of a kind is the likeliest.
        kind = call.kind, call.site, call.gives, call.takes
        if self._session and len(self._foretold) < _MOST_FORETOLD and kind not in self._foretold:
            self._foretold.add(kind)
            self._session.foretell(call)
        return call

    def accuse(self, fault: str, *calls: Call) -> None:
        self.log.append((FAULT, fault, calls))

    def begin(
        self, call: Call, request: Any, gives: Buffer | None, takes: Buffer | None, digest: int | None = None
    ) -> Pending:
        """After a call that returned a request."""
        number = next(self.numbers)
        self.log.append((BEGUN, number, call, digest, self.keeper is not None))
        pending = self.pending[id(request)] = Pending(number, call, request, self.keeper)
        self.occupy(pending, gives, takes)
        return pending

    def occupy(self, pending: Pending, gives: Buffer | None, takes: Buffer | None) -> None:
        call, pending.buffer = pending.call, takes
        self.check_buffers(call, gives, takes)
        for buffer in gives, takes:
            if buffer and buffer.layout.dense and (memory := buffer.memory()):
                pending.starts.append(start := memory.address)
                self._spans.setdefault(start, {})[pending] = start + len(memory), buffer is takes
        # Other collectives may keep partial results in their receive buffers, so there nothing can be told.
        watched = gives or (takes if call.kind == RECEIVE or call.name.startswith(_ONLY_DELIVERING) else None)
        if watched and watched.memory():
            most, layout = COPIED_WHOLE, watched.layout
            if layout.size > most:
                seen = self._large[call.site] = self._large.get(call.site, 0) + 1
                most = _THOROUGH_BYTES if seen <= _THOROUGH_CALLS else most
            if layout.dense or layout.size <= most:
                pending.watched = InFlight(watched, watched is takes, most)

    def check_buffers(self, call: Call, gives: Buffer | None, takes: Buffer | None) -> None:
        """Holds their addresses against those in flight."""
        spans = self._spans
        for buffer in (gives, takes) if spans else ():
            if not (buffer and buffer.layout.dense and (memory := buffer.memory())):
                continue
            start = memory.address
            end = start + len(memory)
            for other in list(spans) if len(spans) <= _COMPARED_IN_FULL else [start]:
                # Only sends can share a start without a fault, so one of them stands for all.
                if other < end and (sharing := spans.get(other)):
                    pending, (other_end, writes) = next(reversed(sharing.items()))
                    if start < other_end and (writes or buffer is takes) and pending.request:
                        self.accuse("two calls use one buffer at once, and one writes it", pending.call, call)

    def vacate(self, pending: Pending) -> None:
        """Its buffers are the program's again."""
        while pending.starts:
            sharing = self._spans.get(start := pending.starts.pop(), {})
            sharing.pop(pending, None)
            if not sharing:
                self._spans.pop(start, None)
        if pending.watched and pending.watched.gapped:
            pending.watched.gapped.free()
        pending.watched = pending.buffer = None

    def release(self, pending: Pending) -> None:
        self.vacate(pending)
        self.pending.pop(id(pending.request), None)


class _Sender:
    """Sends a batch on each beat. Its thread is not `threading`'s, so that a test which counts those sees none."""

    def __init__(self, recorder: Recorder, send: Callable[[Batch], object], harmless_threads: str) -> None:
        self._recorder = recorder
        self._send = send
        self._harmless = harmless_threads
        self._finished: int | None = None  # the test's thread, once it is done
        self._last_waits: dict[int, Wait] = {}
        self._beating: int | None = None
        self.busy = allocate_lock()  # keeps batches in order
        self._running = allocate_lock()
        self._running.acquire()
        start_new_thread(self._beat, ())

    def _beat(self) -> None:
        self._beating = get_ident()
        while not self._running.acquire(timeout=BEAT_SECONDS):
            with self.busy:
                if self._beating:
                    self._flush()

    def foretell(self, call: Call) -> None:
        if self.busy.acquire(blocking=False):  # a finalizer may call MPI in the middle of a flush
            try:
                events = 0 if self._recorder.waiting else len(self._recorder.log)
                self._send(Batch(*self._recorder.take(events), None, bool(self._finished), call))
            finally:
                self.busy.release()

    def finish(self) -> bool:
        with self.busy:
            self._finished = get_ident()
            return self._flush().waits == []

    def stop(self) -> None:
        with self.busy:
            self._flush()
            self._beating = None
        self._running.release()

    def _flush(self) -> Batch:
        recorder = self._recorder
        waits, events = dict(recorder.waiting), len(recorder.log)
        fresh = [wait for thread, wait in waits.items() if self._last_waits.get(thread) is not wait]
        self._last_waits = waits
        # A call that has only just begun may yet be refused for its arguments, and then is no call.
        if events and any(recorder.log[events - 1][1] in wait[1] for wait in fresh):
            events -= 1
        still = not fresh and (waits or self._finished) and self._others_are_idle({*waits, self._finished})
        batch = Batch(*recorder.take(events), list(waits.values()) if still else None, bool(self._finished))
        self._send(batch)
        return batch

    def _others_are_idle(self, accounted_for: set[int | None]) -> bool:
        harmless = {one.ident for one in threading.enumerate() if re.search(self._harmless, repr(one))}
        return all(
            thread in accounted_for or thread in harmless or _is_idle(frame)
            for thread, frame in sys._current_frames().items()
            if frame.f_code is not _BEAT and thread != self._beating
        )


_BEAT = _Sender._beat.__code__  # the last test's thread may not have left yet


def _is_idle(frame: FrameType) -> bool:
    """Whether only another thread can wake this one."""
    file, function = frame.f_code.co_filename, frame.f_code.co_name
    if file == threading.__file__ and function in ("wait", "join", "_wait_for_tstate_lock"):
        return frame.f_locals.get("timeout") in (None, -1)
    return function == "_worker" and file.endswith("concurrent/futures/thread.py")


recorder = Recorder()
