"""The conformance suite: contracts, checks, adapters and the pytest plugin that runs them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pytest_plugin.interleave_linearizable import linearizable

__all__ = ["linearizable"]


def __getattr__(name: str) -> Any:
    # Every pytest run imports this package, so its names are loaded on first use.
    if name == "linearizable":
        from .pytest_plugin.interleave_linearizable import linearizable

        return linearizable
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
