"""Orders an engine's operations and runs them.

Only workers take the lock and change the graph. A push is one append to the inbox, and a wait only reads. So
Ctrl-C cannot leave either half done, and a finalizer or signal handler may make one in the middle of another.

A worker joins all of an operation's variables in one step. Joining them one by one lets two pushes queue in
opposite orders on two variables, and then each waits for the other for ever.
"""

import contextlib
import itertools
import queue
import threading
from collections import OrderedDict, deque

from .._deadline import Deadline
from .._errors import Closed
from .operations import Failure, Operation, Variable

# Idle workers leave after this long. That also frees an engine which is only held by a failure's traceback.
_IDLE_SECONDS = 2.0
_END = Operation(int, set(), set())  # closing puts it into the inbox, and workers never take it out


class _Thread(threading.local):
    is_worker = False
    operation: Operation | None = None


class Scheduler:
    def __init__(self, worker_limit: int) -> None:
        self.worker_limit = worker_limit
        # Any thread changes these, each time with one atomic call.
        self._here = _Thread()
        self._numbers = itertools.count(1)
        self._inbox: deque[Operation] = deque()
        self._late: deque[Operation] = deque()  # what operations push after the close
        self._closed = False
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()  # for idle workers
        self._failures: dict[Failure, None] = {}  # oldest first; all that no wait has raised are among them

        self._lock = threading.Lock()  # guards changes to the fields below, and to the graph
        self._unfinished: set[Operation] = set()
        self._ready: OrderedDict[Operation, None] = OrderedDict()
        self._busy = 0
        self._workers: set[threading.Thread] = set()
        self._leaving: list[threading.Thread] = []

    def running_here(self) -> bool:
        return self._here.operation is not None and self._here.operation.in_function

    def push(self, operation: Operation) -> None:
        parent = self._here.operation
        operation.number = next(self._numbers)
        operation.root = parent.root if parent else operation.number
        try:
            self._inbox.append(operation)
            if self._closed and operation in itertools.dropwhile(
                lambda each: each is not _END, self._inbox.copy()
            ):
                self._inbox.remove(operation)
                if parent is None:  # what queued work pushes is part of the drain
                    raise Closed("cannot push: the engine is closed")
                self._late.append(operation)
            self._call_a_worker()
        except BaseException:
            try:
                self._call_a_worker()  # Ctrl-C may have come just after the append
            except RuntimeError:
                with contextlib.suppress(ValueError):
                    self._inbox.remove(operation)  # no thread can be started, so it would never run
            raise

    def _call_a_worker(self) -> None:
        """Workers look at the inbox again after they have become busy or left, so a stale count does no harm."""
        workers = len(self._workers)
        if workers > self._busy:
            self._wake_one()
        elif workers < self.worker_limit and self._has_mail():
            self._start_worker()

    def _wake_one(self) -> None:
        if self._wake_ups.qsize() < self.worker_limit:
            self._wake_ups.put(None)

    def _has_mail(self) -> bool:
        try:
            return self._inbox[0] is not _END or bool(self._late)
        except IndexError:
            return False

    def _start_worker(self) -> None:
        try:
            # A daemon, so that Ctrl-C ends the program; an ordinary exit waits in `finish_at_exit`.
            threading.Thread(target=self._work, name="tensorbaton-engine", daemon=True).start()
        except RuntimeError as error:  # out of threads, or the interpreter is exiting
            if isinstance(error.__context__, KeyboardInterrupt) and "release" in str(error):
                raise error.__context__ from None  # it struck inside `start`, whose clean-up then failed
            if not self._workers:
                raise

    def refuse_pushes(self) -> None:
        self._closed = True
        try:
            if _END not in self._inbox.copy():
                self._inbox.append(_END)
        finally:
            self._wake_ups.put(None)

    def _unlinked(self) -> list[Operation]:
        """Oldest first. Read this before the graph: an operation enters that before it leaves these."""
        late, inbox = [*self._late], [*self._inbox]
        return (inbox[: inbox.index(_END)] if self._closed and _END in inbox else inbox) + late

    def wait_for_writes(self, variable: Variable, deadline: Deadline) -> None:
        pushed = (each for each in reversed(self._unlinked()) if variable in each.writes)
        if writer := next(pushed, None) or variable.writer:
            self._wait_for(writer, deadline)
            if writer.failure:
                raise self._report(variable.mark or writer.failure)

    def wait_for_all(self, deadline: Deadline) -> None:
        self._drain(deadline, now := next(self._numbers))
        for failure in self.unreported():
            if failure.root < now:
                raise self._report(failure)

    def close(self, deadline: Deadline) -> list[BaseException]:
        """Drain and stop. Returns the errors that no wait has raised, oldest first."""
        self.refuse_pushes()
        if self._here.is_worker:  # in a finalizer. It would wait for itself, and the work finishes anyway
            return []
        self._drain(deadline)
        for worker in [*self._workers, *self._leaving]:
            worker.join()  # nothing is left for it to run
        return list(map(self._report, self.unreported()))

    def drain(self) -> None:
        self._drain(Deadline(None), next(self._numbers))

    def _drain(self, deadline: Deadline, before: float = float("inf")) -> None:
        """Wait for the operations pushed before that number, and for those that they push."""
        while pending := [
            each for each in (*self._unlinked(), *self._unfinished.copy()) if each.root < before
        ]:
            pending.sort(key=lambda each: each.number)
            while pending:  # the newest first, so that one sleep usually does
                self._wait_for(pending.pop(), deadline)

    def _wait_for(self, operation: Operation, deadline: Deadline) -> None:
        if operation.done:
            return
        if self._here.is_worker and deadline.timeout is None:
            raise RuntimeError("a finalizer on one of the engine's own threads can wait only with a timeout")
        finished: queue.SimpleQueue[None] = queue.SimpleQueue()
        try:
            operation.waits.add(finished)
            if self._has_mail():  # this may be a signal handler, in the middle of a push
                self._call_a_worker()
            if not operation.done:
                finished.get(timeout=deadline.remaining())
        except queue.Empty:
            raise TimeoutError(
                f"the engine's operations did not finish within {deadline.timeout:g} s"
            ) from None
        finally:
            operation.waits.discard(finished)

    def unreported(self) -> list[Failure]:
        return [failure for failure in self._failures.copy() if failure.is_news()]

    def _report(self, failure: Failure) -> BaseException:
        failure.raised_after = next(self._numbers)
        self._failures.pop(failure, None)
        if failure.is_news():  # it has just spoilt a later push
            self._failures[failure] = None
        return failure.error()

    def _work(self) -> None:
        me, here = threading.current_thread(), self._here
        here.is_worker, idle = True, False
        with self._lock:
            if len(self._workers) == self.worker_limit:  # several pushes started one at once
                return self._wake_one()
            self._workers.add(me)
        while True:
            with self._lock:
                self._link_all()
                if here.operation:
                    self._finish(here.operation)
                here.operation = self._take_ready()
                if not here.operation and (idle or self._is_over()) and self._leave(me):
                    return None
            if here.operation:
                here.operation.run()
                idle = False
                continue
            try:
                idle = bool(self._wake_ups.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                idle = True

    def _is_over(self) -> bool:
        return bool(self._inbox) and not self._has_mail() and not self._unfinished

    def _leave(self, me: threading.Thread) -> bool:
        self._leaving = [*filter(threading.Thread.is_alive, self._leaving), me]
        self._workers.remove(me)
        if self._has_mail():
            self._workers.add(me)
            self._wake_one()
            return False
        if self._closed:
            self._wake_ups.put(None)  # for the next worker
        return True

    def _take_ready(self) -> Operation | None:
        if not self._ready:
            if self._has_mail():  # its push may have found this worker still busy
                self._wake_one()
            return None
        operation, _ = self._ready.popitem(last=False)
        self._busy += 1
        self._link_all()
        if self._ready:  # one more worker, which sends for the next
            if len(self._workers) > self._busy:
                self._wake_one()
            elif len(self._workers) < self.worker_limit:
                self._start_worker()
        return operation

    def _link_all(self) -> None:
        # No more than are there now, or a thread that keeps pushing would keep this worker from its work.
        for _ in range(len(self._inbox) + len(self._late)):
            if not self._has_mail():
                return
            source = self._late if self._inbox[0] is _END else self._inbox
            self._link(source[0])
            source.popleft()

    def _link(self, operation: Operation) -> None:
        operation.sources = [v.writer for v in operation.reads | operation.writes if v.writer]
        operation.blockers = self._unfinished.intersection(operation.sources)
        operation.blockers.update(*(variable.readers for variable in operation.writes))
        self._unfinished.add(operation)
        for blocker in operation.blockers:
            blocker.dependents[operation] = None
        for variable in operation.reads:
            variable.readers.add(operation)
        for variable in operation.writes:
            variable.writer = operation
            variable.readers.clear()
        if not operation.blockers:
            self._ready[operation] = None

    def _finish(self, operation: Operation) -> None:
        """Link first: what it has pushed must be in sight of a wait before it is gone itself."""
        if failure := operation.failure:
            failure.spoil(operation)
            if failure.is_news():
                self._failures[failure] = None
        self._ready.update(dict.fromkeys(operation.unlink()))
        self._busy -= 1
        self._unfinished.remove(operation)
        operation.done = True
        for finished in operation.waits.copy():
            finished.put(None)
