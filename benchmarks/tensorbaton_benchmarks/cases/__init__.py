"""The cases, one module per contract."""

from tensorbaton_conformance.contracts import CONTRACTS
from tensorbaton_conformance.gpu import on_cpu
from tensorbaton_conformance.options import Options, matches
from tensorbaton_conformance.results import BrokenRun

from ..case import Case
from . import cached_op, engine, gpu, scopes, segments, staging, staging_processes, storage, zoo

CASES = {
    case.id: case
    for module in (storage, scopes, staging, staging_processes, engine, cached_op, zoo, segments, gpu)
    for case in module.CASES
}


def selected_cases(options: Options) -> list[Case]:
    """Long cases, and those for another device, are left out of a selection that means others too."""
    chosen = set()
    for wanted in options.only or ["*"]:
        if not (meant := [case for case in CASES.values() if matches(case.id, wanted)]):
            names = dict.fromkeys(case.name for case in CASES.values())
            raise BrokenRun(f"{wanted!r} names no benchmark; there are {', '.join([*CONTRACTS, *names])}")
        meant = [case for case in meant if not (case.gpu and on_cpu(options.device))] or meant
        chosen |= {case.id for case in [one for one in meant if options.full or not one.full] or meant}
    return [case for case in CASES.values() if case.id in chosen]
