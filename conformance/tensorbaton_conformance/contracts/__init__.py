"""The six contracts: what an implementation offers, and what it may claim beyond the core."""

import importlib

from ._contract import Contract

CONTRACTS: dict[str, Contract] = {}
for _name in ("storage", "scopes", "staging", "engine", "cached_op", "segments"):
    try:  # TEMPORARY
        CONTRACTS[_name] = importlib.import_module(f"{__name__}.{_name}").CONTRACT
    except Exception as _error:
        if getattr(_error, "name", None) != f"{__name__}.{_name}":
            print(f"contracts/{_name}.py does not load: {_error!r}")
