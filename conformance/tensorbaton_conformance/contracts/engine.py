"""A dependency engine. One worker is enough for the core: reads may overlap, but need not."""

from collections.abc import Callable
from typing import Any, Protocol

from ._contract import Contract, Usage


class Engine(Protocol):
    """Made as `Engine(workers=4)` if it has that parameter, else as `Engine()`.

    `timeout=` is passed, and `close` called, only under the capabilities of those names.
    """

    def variable(self) -> Any: ...

    def push(self, fn: Callable[[], object], /, *, reads: list[Any], writes: list[Any]) -> object: ...

    def wait(self, variable: Any, /, timeout: float | None = None) -> object: ...

    def wait_all(self, timeout: float | None = None) -> object: ...

    def close(self) -> object: ...


CONTRACT = Contract(
    name="engine",
    offered_by=("Engine",),
    capabilities={
        "errors": "a failure skips what depends on it, and a wait or `close` raises it",
        "close": "`close` finishes queued work, and later pushes raise",
        "timeout": "`wait` and `wait_all` take `timeout=`",
        "overlap": "reads and unrelated operations run side by side, and `wait` waits only for its variable's writes",
        "bounded_waits": "what other threads push later does not prolong a wait",
        "lasting_errors": "every wait that depends on a failure raises, not only the first",
        "device_work": "an operation finishes only when the work that it queued on a GPU has",
        "clean_exit": "a program may end with work pending and the engine open",
    },
    usages=(
        Usage("Engine"),
        Usage("Engine.variable"),
        Usage("Engine.push", "fn, reads=, writes="),
        Usage("Engine.wait", "variable"),
        Usage("Engine.wait_all"),
        Usage("Engine.close", needs="close"),
        Usage("Engine.wait", "variable, timeout=", needs="timeout"),
        Usage("Engine.wait_all", "timeout=", needs="timeout"),
    ),
)
