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

OPERATIONS = {
    "storage.hand-over": "an array is put in a new storage, another process reads every page, and both close",
    "storage.create": "create, touch every page, and close",
    "scopes.name": "enter and leave",
    "scopes.device": "enter and leave",
    "staging.put-get": "a put and a get on one thread",
    "staging.named": "the same, with names and shapes",
    "staging.async-pipeline": "an entry from one task to another, at capacity 8",
    "staging.ordered": "a put and a get on an ordered map that holds many entries",
    "staging.beside-getters": "a put and a get while other threads wait for other keys",
    "staging.pipeline": "an entry from producer threads to consumer threads, at capacity 8",
    "staging.processes": "an array from a producer process to a consumer that reads every page, at capacity 8",
    "staging.putting": "the same, with each array filled where it will lie, if the peer can do that too",
    "engine.push-wait": "an operation in a chain",
    "cached_op.call": "a call at batch 1, on one thread",
    "cached_op.callers": "an image through one ResNet-18 that threads share",
    "cached_op.zoo": "an image through a network of MXNet's model zoo, with default threads",
    "cached_op.first-call": "the first call of a new op",
    "segments.round": "store, push and reduce into `out`",
    "segments.in-place": "push and reduce, after an untimed fill through `storing()`",
    "segments.exchange": "a round as one call",
    "segments.gradients": "62 arrays of very unequal sizes are averaged in place",
    "segments.barrier": "a barrier",
    "segments.gpu-round": "a round on a GPU",
    "staging.gpu-overlap": "a batch is uploaded while the last is computed on",
    "cached_op.gpu-call": "a call on a GPU",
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
