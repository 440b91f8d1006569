"""The nodes of an engine's dependency graph. The scheduler's lock guards all their fields."""

import sys
from collections.abc import Callable

from .._cuda import finish_device_work


class Variable:
    """Stands for one piece of data. Made by `Engine.variable`."""

    __slots__ = ("__weakref__", "owner", "readers", "writer")

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.writer: Operation | None = None  # the last one pushed; kept when finished, for its failure
        self.readers: set[Operation] = set()  # unfinished, and pushed since `writer`

    def __repr__(self) -> str:
        return f"<engine variable at {id(self):#x}>"


class Failure:
    """What an operation raised. If no caller ever receives it, it is printed."""

    def __init__(self, error: BaseException) -> None:
        self._error = error
        self._traceback = error.__traceback__
        self.raised_after: int | None = None  # how many pushes there had been when a caller last got it
        self._printed = False

    def error(self) -> BaseException:
        """The exception, without the frames that earlier waits added to its traceback."""
        return self._error.with_traceback(self._traceback)

    def print_if_unreported(self) -> None:
        if self.raised_after is None and not self._printed:
            self._printed = True
            print("An engine operation failed, and no wait or close reported it:", file=sys.stderr)
            sys.excepthook(type(self._error), self.error(), self._traceback)

    __del__ = print_if_unreported


class Operation:
    __slots__ = ("blockers", "dependents", "failure", "function", "number", "reads", "sources", "writes")

    def __init__(self, function: Callable[[], object], reads: set[Variable], writes: set[Variable]) -> None:
        self.function: Callable[[], object] | None = function
        self.reads = reads
        self.writes = writes
        self.number = 0  # its place in push order, from 1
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
                function()
            finally:
                if "cupy" in sys.modules:
                    finish_device_work()
        except BaseException as error:
            self.failure = Failure(error)

    def unlink(self) -> list["Operation"]:
        """Leave the graph, so that a long chain holds no memory. Returns the operations this unblocks."""
        for variable in self.reads:
            variable.readers.discard(self)
        for dependent in self.dependents:
            dependent.blockers.remove(self)
        unblocked = [dependent for dependent in self.dependents if not dependent.blockers]
        for links in (self.reads, self.writes, self.sources, self.dependents):
            links.clear()
        return unblocked
