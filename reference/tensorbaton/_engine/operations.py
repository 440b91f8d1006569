"""The nodes of an engine's dependency graph. Only workers change them, under the scheduler's lock."""

import os
import queue
import sys
from collections.abc import Callable

from .._cuda import finish_device_work

lost_a_failure: set[int] = set()  # has this process's id once a failure has been printed


class Variable:
    """Stands for one piece of data. Made by `Engine.variable`."""

    __slots__ = ("__weakref__", "mark", "owner", "readers", "writer")

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.writer: Operation | None = None  # the last one pushed; kept when finished, for its failure
        self.readers: set[Operation] = set()  # unfinished, and pushed since `writer`
        self.mark: Failure | None = None  # that of the first writer to fail or be skipped

    def __repr__(self) -> str:
        return f"<engine variable at {id(self):#x}>"


class Failure:
    """What an operation raised. If no caller ever receives it, it is printed."""

    def __init__(self, error: BaseException) -> None:
        self._error = error
        self._traceback = error.__traceback__
        # In the numbering of pushes: when a caller last got it, and the last operation that it spoilt.
        self.raised_after = self._last_spoilt = 0
        self.root = 0  # of the operation that made it news
        self._printed, self._process = False, os.getpid()

    def spoil(self, operation: "Operation") -> None:
        if not self.is_news() or operation.root < self.root:
            self.root = operation.root
        self._last_spoilt = max(self._last_spoilt, operation.number)

    def is_news(self) -> bool:
        """Skipping work that was pushed after the failure had been raised is news, so it is raised again."""
        return self.raised_after < self._last_spoilt

    def error(self) -> BaseException:
        """The exception, without the frames that earlier waits added to its traceback."""
        return self._error.with_traceback(self._traceback)

    def print_if_unreported(self) -> None:
        if self.is_news() and not self._printed and self._process == os.getpid():
            self._printed = True
            lost_a_failure.add(self._process)
            print("An engine operation failed, and no wait or close reported it:", file=sys.stderr)
            sys.excepthook(type(self._error), self.error(), self._traceback)

    __del__ = print_if_unreported


class Operation:
    def __init__(self, function: Callable[[], object], reads: set[Variable], writes: set[Variable]) -> None:
        self.function: Callable[[], object] | None = function
        self.reads = reads
        self.writes = writes
        self.number = 0  # its place in push order, from 1
        self.root = 0  # that of the push from outside the engine which led to it
        self.in_function = self.done = False
        self.waits: set[queue.SimpleQueue[None]] = set()  # each is told when it is done
        self.sources: list[Operation] = []  # the writers whose results it sees, and whose failure it takes
        self.blockers: set[Operation] = set()
        self.dependents: dict[Operation, None] = {}  # an ordered set
        self.failure: Failure | None = None

    def run(self) -> None:
        """Call the function, unless a source failed. Needs no lock: every source has finished."""
        # Let go of the function here: what it captured is then freed outside the lock, before any wait ends.
        function, self.function = self.function, None
        assert function is not None
        failed = [source for source in self.sources if source.failure]
        if failed:
            self.failure = min(failed, key=lambda source: source.number).failure
            return
        try:
            try:
                self.in_function = True
                function()
            finally:
                self.in_function = False
                if "cupy" in sys.modules:
                    finish_device_work()
        except BaseException as error:
            self.failure = Failure(error)

    def unlink(self) -> list["Operation"]:
        """Leave the graph, so that a long chain holds no memory. Returns the operations this unblocks."""
        for variable in self.reads:
            variable.readers.discard(self)
        for variable in self.writes if self.failure else ():
            variable.mark = variable.mark or self.failure
        for dependent in self.dependents:
            dependent.blockers.remove(self)
        unblocked = [dependent for dependent in self.dependents if not dependent.blockers]
        for links in (self.reads, self.writes, self.sources, self.dependents):
            links.clear()
        return unblocked
