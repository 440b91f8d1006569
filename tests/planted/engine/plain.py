"""A correct engine with a queue on each variable, in small steps that a planted bug can replace."""

import queue
import threading
from dataclasses import dataclass, field

CAPABILITIES = {
    f"engine.{name}"
    for name in ("errors", "close", "timeout", "overlap", "bounded_waits", "lasting_errors", "clean_exit")
}


@dataclass(eq=False)
class Variable:
    users: list = field(default_factory=list)  # unfinished, in push order
    error: Exception | None = None


@dataclass(eq=False)
class Operation:
    fn: object
    reads: list
    writes: list
    dispatched: bool = False
    done: bool = False

    @property
    def variables(self):
        return self.reads + self.writes


class Engine:
    daemon = True
    caught = BaseException
    ready_class = queue.SimpleQueue

    def __init__(self, workers=4):
        self.changed = threading.Condition()  # guards the fields below, and the variables
        self.pending = []
        self.unreported = []
        self.closed = False
        self.ready = self.ready_class()
        self.workers = [threading.Thread(target=self.work, daemon=self.daemon) for _ in range(workers)]
        for worker in self.workers:
            worker.start()

    def variable(self):
        return Variable()

    def push(self, fn, reads=(), writes=()):
        operation = self.describe(fn, reads, writes)
        with self.changed:
            self.require_open()
            self.enqueue(operation)

    def describe(self, fn, reads, writes):
        return Operation(fn, list(set(reads) - set(writes)), list(dict.fromkeys(writes)))

    def require_open(self):
        if self.closed:
            raise RuntimeError("the engine is closed")

    def enqueue(self, operation):
        for variable in operation.variables:
            variable.users.append(operation)
        self.pending.append(operation)
        self.dispatch([operation])

    def dispatch(self, operations):
        for operation in operations:
            if not operation.dispatched and self.may_start(operation):
                operation.dispatched = True
                self.ready.put(operation)

    def may_start(self, operation):
        return all(self.has_turn(operation, variable) for variable in operation.variables)

    def has_turn(self, operation, variable):
        if variable in operation.writes:
            return variable.users[0] is operation
        return not any(variable in other.writes for other in self.ahead(operation, variable))

    def ahead(self, operation, variable):
        return variable.users[: variable.users.index(operation)]

    def work(self):
        for operation in iter(self.ready.get, None):
            if (error := self.inherited_error(operation)) is None:
                error = self.run(operation)
            with self.changed:
                self.finish(operation, error)
                self.wake()

    def inherited_error(self, operation):
        return next((variable.error for variable in operation.variables if variable.error is not None), None)

    def run(self, operation):
        try:
            operation.fn()
        except self.caught as error:
            self.unreported.append(error)
            return error
        return None

    def finish(self, operation, error):
        operation.done = True
        for variable in operation.writes:
            self.mark(variable, error)
        for variable in operation.variables:
            variable.users.remove(operation)
        self.pending.remove(operation)
        self.dispatch(self.pending)

    def mark(self, variable, error):
        if variable.error is None:
            variable.error = error

    def wake(self):
        self.changed.notify_all()

    def wait(self, variable, timeout=None):
        with self.changed:
            self.block(self.writers(variable), timeout)
            self.report(variable.error)

    def writers(self, variable):
        return [operation for operation in variable.users if variable in operation.writes]

    def wait_all(self, timeout=None):
        with self.changed:
            self.block(list(self.pending), timeout)
            self.report_oldest()

    def block(self, operations, timeout):
        if not self.changed.wait_for(lambda: all(one.done for one in reversed(operations)), timeout):
            raise TimeoutError

    def report_oldest(self):
        self.report(self.unreported[0] if self.unreported else None)

    def report(self, error):
        if error in self.unreported:
            self.unreported.remove(error)
        if error is not None:
            raise error

    def close(self):
        with self.changed:
            self.closed = True
            self.drain()
        self.stop_workers()
        self.report_at_close()

    def drain(self):
        self.block(list(self.pending), None)

    def stop_workers(self):
        for _ in self.workers:
            self.ready.put(None)

    def report_at_close(self):
        if self.unreported:
            raise BaseExceptionGroup("operations failed", self.unreported)
