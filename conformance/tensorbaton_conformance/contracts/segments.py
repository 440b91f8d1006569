"""The segments contract: ranks store an array, push it to their neighbours, and reduce what they receive."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray

from ._contract import Contract, Usage


class Segment(Protocol):
    """The core is `store(array)`, `push()` and `reduce()`.

    `weight=`, `out=`, `storing` and `close` are checked where they are offered, with no claim.
    `offset=` belongs to the capability `partial`, and `info` to `info`.
    """

    info: Any

    def store(self, array: NDArray[Any], /, offset: int = 0, weight: float = 1.0) -> object: ...

    def storing(self) -> AbstractContextManager[NDArray[Any]]: ...

    def push(self) -> int: ...

    def reduce(self, out: NDArray[Any] | None = None) -> tuple[int, int, NDArray[Any] | None]: ...

    def exchange(self, array: Any, /, out: Any = None, weight: float = 1.0) -> tuple[int, int, Any]: ...

    def close(self) -> object: ...


class Group(Protocol):
    """The core is `join` or `from_mpi`, and `add_segment(number, size)` with the defaults below.

    `dtype="float64"`, `barrier` and `close` are checked where they are offered, with no claim. `timeout=` is
    passed only under that capability.
    """

    rank: int
    size: int
    transport: str

    @classmethod
    def join(cls, name: str, rank: int, size: int, /, timeout: float = 300) -> "Group": ...

    @classmethod
    def from_mpi(cls, comm: Any, /, timeout: float = 300) -> "Group": ...

    def add_segment(
        self,
        number: int,
        size: int,
        /,
        dtype: str = "float32",
        topology: str | Sequence[int] | Sequence[Sequence[int]] = "all",
        reduce: str = "avg_all",
        sync: str = "notify_ack",
    ) -> Segment: ...

    def barrier(self) -> object: ...

    def close(self) -> object: ...


CONTRACT = Contract(
    name="segments",
    offered_by=("Group",),
    parts={"join": "Group.join", "from_mpi": "Group.from_mpi"},
    capabilities={
        "topologies": "every named topology, and send lists",
        "reductions": "`avg_received` and `sum_received`",
        "unsynchronised": "`sync` may be `none` or `notify`, and a push never waits for a receiver",
        "partial": "messages that cover part of a segment, at an `offset`",
        "info": "`segment.info` describes the segment",
        "timeout": "a group's `timeout` bounds each wait",
        "peer_loss": "a rank that is killed, or leaves by an exception, does not leave the others waiting",
        "weighted_mean": "an average divides by the sum of the weights, and a weight of 0 abstains",
        "exchange": "`exchange` makes a whole round, and a list of arrays counts as if joined end to end",
        "short_floats": "`dtype` may be `float16` or `bfloat16`, and sums are made in float32",
        "same_bits": "ranks that average the same arrays get the same bits",
        "threads": "threads may share a segment: their calls take turns, except while they wait",
        "ranks_in_threads": "the ranks that `join` a group may be threads of one process",
        "validation": "bad arguments, and ranks that disagree on a segment, raise and change nothing",
    },
    usages=(
        Usage("Group.join", "name, rank, size", needs="join"),
        Usage("Group.from_mpi", "comm", needs="from_mpi"),
        Usage("Group.add_segment", "number, size"),
        Usage("Group.add_segment", "number, size, topology=", needs="topologies"),
        Usage("Group.add_segment", "number, size, reduce=", needs="reductions"),
        Usage("Group.add_segment", "number, size, sync=", needs="unsynchronised"),
    ),
)
