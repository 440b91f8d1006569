"""The cases, one module per contract."""

from collections.abc import Sequence

from tensorbaton_conformance.contracts import CONTRACTS
from tensorbaton_conformance.gpu import on_cpu
from tensorbaton_conformance.harness.options import matches

from ..case import Case
from . import cached_op, engine, gpu, scopes, segments, staging, storage

CASES = {
    case.id: case
    for module in (storage, scopes, staging, engine, cached_op, segments, gpu)
    for case in module.CASES
}


def selected_cases(only: Sequence[str], full: bool, device: str = "cpu") -> list[Case]:
    """The cases that these contracts, names, ids or patterns mean. A long one needs `full`, or its whole id."""
    for wanted in only:
        if not any(matches(id, wanted) for id in CASES):
            names = dict.fromkeys(case.name for case in CASES.values())
            raise ValueError(f"{wanted!r} names no benchmark; there are {', '.join([*CONTRACTS, *names])}")
    chosen = [case for case in CASES.values() if not only or any(matches(case.id, wanted) for wanted in only)]
    chosen = [case for case in chosen if not (case.gpu and on_cpu(device))] or chosen
    return [case for case in chosen if full or not case.full or case.id in only] or chosen
