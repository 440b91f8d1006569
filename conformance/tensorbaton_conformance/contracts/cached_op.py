"""A graph and its weights, loaded once and called from any thread."""

from concurrent.futures import Future
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from ._contract import Contract, Usage


class CachedOp(Protocol):
    """The core: `CachedOp(symbol_path, params_path)`, and calling it.

    The suite's graphs use only Convolution, BatchNorm, Activation (relu), Pooling (max, global average),
    elemwise_add, Flatten and FullyConnected, on float32 images of any batch and size.
    """

    def __call__(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Take the graph's inputs by name. Return one array per head, the caller's to keep."""


class Submitting(CachedOp, Protocol):
    """`cached_op.submit`"""

    def submit(self, **inputs: NDArray[Any]) -> Future[list[NDArray[Any]]]:
        """Copy the inputs and queue the call."""


class Cloning(CachedOp, Protocol):
    """`cached_op.clone`"""

    def clone(self) -> Self:
        """Another op on the same parameter memory."""


CONTRACT = Contract(
    name="cached_op",
    offered_by=["CachedOp"],
    capabilities={
        "static": "static_alloc= and static_shape=, which neither change results nor serialise callers",
        "submit": "submit() copies its inputs and returns a concurrent.futures.Future of the outputs",
        "clone": "clone() makes another op on the same parameter memory",
    },
    usages=[
        Usage("CachedOp", "graph, params"),
        Usage("CachedOp.__call__", "data="),
        Usage("CachedOp", "graph, params, static_alloc=, static_shape=", needs="static"),
        Usage("CachedOp.submit", "data=", needs="submit"),
        Usage("CachedOp.clone", needs="clone"),
    ],
)
