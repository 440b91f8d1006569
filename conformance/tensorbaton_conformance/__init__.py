"""The conformance suite: contracts, checks, adapters, what runs them, and the pytest plugin.

Every pytest run in the environment imports this package, so its names load on first use. PYTEST_DONT_REWRITE
"""

import importlib
from typing import Any

_HOMES = {
    "checks": "Trial Violation check expect expect_close expect_equal expect_raises",
    "options": "Options",
    "pytest_plugin.interleave_linearizable": "linearizable",
    "registry": "find_check load_checks",
    "results": "Result Status",
    "suite": "Suite",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOME_OF[name]}"), name)
