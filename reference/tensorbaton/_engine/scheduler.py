"""Orders an engine's operations and runs them.

A push joins all its variables under one lock. Joining them one by one lets two pushes queue in opposite
orders on two variables, and then each waits for the other for ever.
"""

import atexit
import functools
import os
import queue
import sys
import threading
import weakref
from collections import OrderedDict
from dataclasses import dataclass, field

from .._deadline import Deadline
from .._errors import Closed
from .operations import Failure, Operation, Variable

# Idle workers leave after this long. That also frees an engine which is only held by a failure's traceback.
_IDLE_SECONDS = 2.0


@dataclass(eq=False)
class _Wait:
    operations: set[Operation]  # those still unfinished
    covers_children: bool = False  # whether it grows by what its operations push
    failure: Failure | None = None  # the first unreported one that it met
    done: threading.Event = field(default_factory=threading.Event)


class _Running(threading.local):
    operation: Operation | None = None


class Scheduler:
    def __init__(self, worker_limit: int) -> None:
        self.worker_limit = worker_limit
        self._running = _Running()
        # One ring per ready operation; False tells the workers that no more pushes will come.
        self._bell: queue.SimpleQueue[bool] = queue.SimpleQueue()
        # The collector may call this while the lock is held, and SimpleQueue.put is safe even then.
        self.on_drop = functools.partial(self._bell.put, False)

        self._lock = threading.Lock()  # guards the fields below, and every Variable and Operation
        self._pushes = 0
        self._unfinished: set[Operation] = set()
        self._ready: OrderedDict[Operation, None] = OrderedDict()
        self._busy = 0
        self._workers: set[threading.Thread] = set()
        self._waits: set[_Wait] = set()
        self._unreported: OrderedDict[Failure, None] = OrderedDict()
        self._closed = False
        _schedulers.add(weakref.ref(self, _schedulers.discard))

    def running_here(self) -> Operation | None:
        return self._running.operation

    def push(self, operation: Operation) -> None:
        parent = self.running_here()
        with self._lock:
            if self._closed and parent is None:  # what queued work pushes is part of the drain
                raise Closed("cannot push: the engine is closed")
            self._pushes += 1
            operation.number = self._pushes
            operation.sources = [v.writer for v in operation.reads | operation.writes if v.writer]
            operation.blockers = self._unfinished.intersection(operation.sources)
            operation.blockers.update(*(variable.readers for variable in operation.writes))
            if not operation.blockers:
                self._hire(len(self._ready) + 1)
            try:
                self._link(operation, parent)
            except KeyboardInterrupt:
                self._link(operation, parent)  # half a push would block its variables for ever
                raise

    def _link(self, operation: Operation, parent: Operation | None) -> None:
        """Enter the graph. Safe to repeat."""
        self._unfinished.add(operation)
        for blocker in operation.blockers:
            blocker.dependents[operation] = None
        for variable in operation.reads:
            variable.readers.add(operation)
        for variable in operation.writes:
            variable.writer = operation
            variable.readers.clear()
        for wait in self._waits:
            if wait.covers_children and parent in wait.operations:
                wait.operations.add(operation)
        if not operation.blockers:
            self._make_ready(operation)

    def _make_ready(self, operation: Operation) -> None:
        self._ready[operation] = None
        self._bell.put(True)

    def wait_for_writes(self, variable: Variable, deadline: Deadline) -> None:
        with self._lock:
            writer = variable.writer
            if writer is None:
                return
            wait = self._enlist(_Wait(self._unfinished & {writer}))
        self._block(wait, deadline)
        self._raise(writer.failure)

    def wait_for_all(self, deadline: Deadline) -> None:
        self._raise(self._drain(deadline))

    def refuse_pushes(self) -> None:
        with self._lock:
            self._closed = True
        self._bell.put(False)

    def close(self, deadline: Deadline) -> list[BaseException]:
        """Drain and stop. Returns the errors that no wait has raised, oldest first."""
        with self._lock:
            workers = set(self._workers)
        self.refuse_pushes()
        self._drain(deadline)
        with self._lock:
            workers |= self._workers
        for worker in workers:
            worker.join()  # nothing is left for it to run
        with self._lock:
            return [self._report(failure) for failure in list(self._unreported)]

    def finish_at_exit(self, drain: bool) -> None:
        if drain:
            self._drain(Deadline(None))
        with self._lock:
            failures = list(self._unreported)
        for failure in failures:
            failure.print_if_unreported()

    def _drain(self, deadline: Deadline) -> Failure | None:
        with self._lock:
            oldest = next(iter(self._unreported), None)
            wait = self._enlist(_Wait(set(self._unfinished), covers_children=True, failure=oldest))
        self._block(wait, deadline)
        return wait.failure

    def _enlist(self, wait: _Wait) -> _Wait:
        if wait.operations:
            self._waits.add(wait)
        else:
            wait.done.set()
        return wait

    def _block(self, wait: _Wait, deadline: Deadline) -> None:
        try:
            wait.done.wait(deadline.remaining())
        finally:
            with self._lock:
                self._waits.discard(wait)
        if wait.operations:
            raise TimeoutError(f"the engine's operations did not finish within {deadline.timeout:g} s")

    def _raise(self, failure: Failure | None) -> None:
        if failure:
            with self._lock:
                error = self._report(failure)
            raise error

    def _report(self, failure: Failure) -> BaseException:
        failure.raised_after = self._pushes
        self._unreported.pop(failure, None)
        return failure.error()

    def _hire(self, ready: int) -> None:
        while len(self._workers) < min(self.worker_limit, self._busy + ready):
            # Daemons, so that Ctrl-C ends the program; an ordinary exit waits in _finish_at_exit.
            worker = threading.Thread(target=self._work, name="tensorbaton-engine", daemon=True)
            try:
                worker.start()
            except RuntimeError:  # out of threads, or the interpreter is exiting
                if self._workers:
                    return
                raise
            self._workers.add(worker)

    def _work(self) -> None:
        me = threading.current_thread()
        while True:
            try:
                pushes_may_come, idle = self._bell.get(timeout=_IDLE_SECONDS), False
            except queue.Empty:
                pushes_may_come, idle = True, True
            with self._lock:
                self._closed |= not pushes_may_come
                if self._closed and not self._unfinished:
                    self._bell.put(False)  # for the next worker
                    self._workers.discard(me)
                    return
                if idle and not self._ready:
                    self._workers.discard(me)
                    return
                if not self._ready:
                    continue
                self._running.operation, _ = self._ready.popitem(last=False)
                self._busy += 1
            self._running.operation.run()
            with self._lock:
                self._busy -= 1
                self._finish(self._running.operation)
            self._running.operation = None

    def _finish(self, operation: Operation) -> None:
        self._unfinished.remove(operation)
        failure = operation.failure
        # Skipping work that was pushed after the failure had been raised is news, so it is raised again.
        if failure and (failure.raised_after is None or failure.raised_after < operation.number):
            failure.raised_after = None
            self._unreported[failure] = None
        for wait in self._waits:
            if operation in wait.operations:
                wait.operations.remove(operation)
                if wait.failure is None and failure in self._unreported:
                    wait.failure = failure
                if not wait.operations:
                    wait.done.set()
        for unblocked in operation.unlink():
            self._make_ready(unblocked)
        self._hire(len(self._ready))
        if self._closed and not self._unfinished:
            self._bell.put(False)


# Not a WeakSet, which cannot be copied while another thread adds to it.
_schedulers: set[weakref.ref[Scheduler]] = set()


def _finish_at_exit() -> None:
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for reference in _schedulers.copy():
        if scheduler := reference():
            scheduler.finish_at_exit(drain=not interrupted)


os.register_at_fork(after_in_child=_schedulers.clear)
atexit.register(_finish_at_exit)
# The children of multiprocessing skip atexit, but run the hook that concurrent.futures also relies on.
if threading.main_thread().is_alive():
    threading._register_atexit(_finish_at_exit)  # type: ignore[attr-defined]
