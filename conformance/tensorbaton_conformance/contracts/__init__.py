"""The six contracts: what an implementation offers, and what it may claim beyond the core."""

from . import cached_op, engine, scopes, segments, staging, storage
from ._contract import Usage

__all__ = ["CONTRACTS", "Usage"]

CONTRACTS = {
    module.CONTRACT.name: module.CONTRACT
    for module in (storage, scopes, staging, engine, cached_op, segments)
}
