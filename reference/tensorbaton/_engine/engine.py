"""The public face of the engine: argument checks, and what leaving or forking it means."""

import inspect
import operator
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Self

from .._deadline import Deadline
from .._helpers import cores
from .exiting import finish_at_exit
from .operations import Operation, Variable
from .scheduler import Scheduler


class Engine:
    """Runs functions on worker threads, with the result of running them one after another in the order of their
    pushes.

    On each variable, a write waits for all earlier reads and writes, and a read for earlier writes. Any thread may
    push and wait. An engine is a context manager that closes itself.

    Args:
        workers: The most functions that run at once. By default, one for each usable core, and at least two.
    """

    def __init__(self, workers: int | None = None) -> None:
        if workers is None:
            workers = max(2, cores())
        if isinstance(workers, bool) or not hasattr(workers, "__index__"):
            raise TypeError(f"workers must be a whole number or None, not {workers!r}")
        if workers < 1:
            raise ValueError(f"an engine needs at least 1 worker, not {workers}")
        self._process = os.getpid()
        self._identity = object()  # marks our variables without their keeping us alive
        # The workers hold the scheduler and not this object, so dropping it can send them home.
        self._scheduler = Scheduler(operator.index(workers))
        weakref.finalize(self, self._scheduler.refuse_pushes).atexit = False
        finish_at_exit(self._scheduler)

    @property
    def workers(self) -> int:
        """The most operations that run at once."""
        return self._scheduler.worker_limit

    def variable(self) -> Variable:
        """A token that stands for some data of yours. Dropping it is all the clean-up it needs."""
        self._require_own_process()
        return Variable(self._identity)

    def push(
        self, fn: Callable[[], object], reads: Iterable[Variable] = (), writes: Iterable[Variable] = ()
    ) -> None:
        """Queue `fn()` behind the operations that it conflicts with, and return at once. The queue has no bound.

        Args:
            fn: It runs outside any scope, and may push more work.
            reads: The variables that it reads. One that is repeated counts once.
            writes: The variables that it writes. One that is also read counts as written.

        Raises:
            Closed: The engine is closed.
        """
        self._require_own_process()
        if not callable(fn) or inspect.iscoroutinefunction(fn):
            raise TypeError(f"push takes a plain function of no arguments, not {fn!r}")
        written = self._own_variables(writes, "writes")
        self._scheduler.push(Operation(fn, self._own_variables(reads, "reads") - written, written))

    def wait(self, variable: Variable, timeout: float | None = None) -> None:
        """Wait for the writes to `variable` that have been pushed so far, but not for its readers.

        Raises:
            Exception: The one that marked the variable, every time and in every thread.
            TimeoutError: `timeout` seconds have passed.
            RuntimeError: An operation called it, and could be waiting for itself.
        """
        self._require_outside("wait")
        self._require_own(variable, "wait")
        self._scheduler.wait_for_writes(variable, Deadline(timeout))

    def wait_all(self, timeout: float | None = None) -> None:
        """Wait for the operations that have been pushed so far, and those that they push.

        Other threads' later pushes do not prolong the wait.

        Raises:
            Exception: The oldest failure that no wait has raised. The others stay for the next call.
            TimeoutError: `timeout` seconds have passed.
            RuntimeError: An operation called it.
        """
        self._require_outside("wait_all")
        self._scheduler.wait_for_all(Deadline(timeout))

    def close(self, timeout: float | None = None) -> None:
        """Refuse new pushes other than those of operations, finish the queue, and stop the workers.

        Raises:
            Exception: The oldest failure that no wait has raised, with the others as its notes.
            TimeoutError: `timeout` seconds have passed. Call it again.
            RuntimeError: An operation called it.
        """
        errors = self._shut_down(timeout)
        if errors:
            raise _annotated(errors[0], errors[1:])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
        elif not isinstance(error, KeyboardInterrupt):
            _annotated(error, self._shut_down(None))
        elif os.getpid() == self._process:
            self._scheduler.refuse_pushes()

    def _shut_down(self, timeout: float | None) -> list[BaseException]:
        if os.getpid() != self._process:
            return []  # a forked copy has no workers, and its parent does the work
        self._require_outside("close")
        return self._scheduler.close(Deadline(timeout))

    def _own_variables(self, variables: Iterable[Variable], argument: str) -> set[Variable]:
        if not isinstance(variables, Iterable):
            raise TypeError(f"{argument} must be a list of variables, not {variables!r}")
        return {self._require_own(variable, argument) for variable in variables}

    def _require_own(self, variable: Variable, user: str) -> Variable:
        if not isinstance(variable, Variable):
            raise TypeError(f"{user} takes variables made by engine.variable(), not {variable!r}")
        if variable.owner is not self._identity:
            raise ValueError(f"{user} was given a variable of another engine")
        return variable

    def _require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise RuntimeError(
                f"this engine belongs to process {self._process} and its workers did not survive the fork: "
                "make a new Engine in this process"
            )

    def _require_outside(self, method: str) -> None:
        self._require_own_process()
        if self._scheduler.running_here():
            raise RuntimeError(
                f"{method} was called from inside an operation of the same engine, where it could wait for "
                "itself: push the remaining work as another operation instead"
            )


def _annotated(error: BaseException, others: list[BaseException]) -> BaseException:
    """Only one exception can be raised, so the others travel as its notes."""
    import traceback

    for other in others:
        if other is not error:
            error.add_note("An engine operation also failed:\n" + "".join(traceback.format_exception(other)))
    return error
