"""Running out of space, addresses and descriptors."""

import gc
import os
import resource
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from .. import SHARED_MEMORY, Link, NotRun, Trial, check, expect, expect_equal
from .._private_folder import use_private_folder
from ._steps import Holder, attempt, contents, create, expect_kept, filled, random_values

_MIB = 2**20


def _overfill(trial: Trial, link: Link) -> None:
    if not use_private_folder(trial, "1m"):
        raise NotRun("this machine allows no mount namespace, in which to make a small filesystem")
    if (small := attempt(create, trial, 8)) is None:
        raise NotRun("the implementation does not work in an empty shared-memory folder")
    # The last two fit one at a time, so looking at the free space without taking it is not enough.
    sizes, held = [4 * _MIB, 4 * _MIB, 600_000, 600_000], []
    for size, name in zip(sizes, ["", None, "", ""], strict=True):
        before = set(os.listdir(SHARED_MEMORY))
        if (storage := attempt(create, trial, size, "uint8", name)) is not None:
            held.append(storage)
            continue
        gc.collect()
        left = sorted(set(os.listdir(SHARED_MEMORY)) - before)
        expect_equal(left, [], "the files left by a refused create")
    if trial.claims("from_array"):
        for source in (np.ones(4 * _MIB, "uint8"), np.broadcast_to(np.uint8(1), 4 * _MIB)):
            if (
                copy := attempt(trial.impl.SharedStorage.from_array, source, name=trial.unique_name())
            ) is not None:
                expect_equal(copy.array, source, "the copy made on a full filesystem")
                held.append(copy)
    for storage in [small, *held]:
        storage.array[...] = 1
    for storage in [small, *held]:
        storage.close()


@check("storage.full-filesystem-is-refused", "safety")
def full_filesystem_is_refused(trial: Trial) -> None:
    """A storage that does not fit is refused and leaves no file; one that is granted can be written to."""
    trial.process(_overfill, name="the writer").result("a refusal from create, or memory that can be written")


def _attach_without_room(trial: Trial, held: list[Any], name: str) -> None:
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 4 * _MIB, limits[1]))
    held.append(attempt(trial.impl.SharedStorage.attach, name, "uint8"))
    resource.setrlimit(resource.RLIMIT_AS, limits)
    gc.collect()


@check("storage.failed-attach-changes-nothing", "safety")
def failed_attach_changes_nothing(trial: Trial) -> None:
    """An attach that fails for lack of address space leaves the creator's name alone."""
    other, values = Holder(trial), random_values(trial, 8 * _MIB, "uint8")
    storage = filled(trial, values)
    other.do(_attach_without_room, storage.name)
    expect_kept(trial, storage.name, values, "after another process failed to attach")


def _resources() -> dict[str, int]:
    gc.collect()
    mappings = Path("/proc/self/maps").read_bytes().splitlines()
    shared = sum(line.split()[1].endswith(b"s") for line in mappings)
    return {"descriptors": len(os.listdir("/proc/self/fd")), "shared mappings": shared}


@check("storage.close-frees-resources", "safety")
def close_frees_resources(trial: Trial) -> None:
    """Closed storages and refused calls leave no descriptor or mapping behind."""

    def cycle() -> None:
        with closing(create(trial, 101)) as storage:
            contents(trial, storage.name)
            attempt(contents, trial, trial.unique_name())
            attempt(create, trial, 100, "float32", storage.name)
            attempt(contents, trial, storage.name, "complex64")  # which does not divide its size
            attempt(contents, trial, storage.name, "no such dtype")

    cycle()  # the first may start helpers
    before, cycles = _resources(), 30
    for _ in range(cycles):
        cycle()
    for kind, count in _resources().items():
        more = count - before[kind]
        expect(more < cycles, f"no growth in {kind}", f"{more} more after {cycles} storages came and went")


@check("storage.holding-costs-no-descriptor", "behaviour", needs=["descriptor_free"])
def holding_costs_no_descriptor(trial: Trial) -> None:
    """A process can hold ten times as many storages as it may have descriptors.

    A full run holds 10,000 under a limit of 1,024.
    """
    limit, count = (1024, 10_000) if trial.full else (64, 640)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    held: list[Any] = []
    while len(held) < count and (storage := attempt(filled, trial, np.array([len(held)]))) is not None:
        held.append(storage)
    made, values = len(held), [int(one.array[0]) for one in held]
    while held:
        held.pop().close()
    expect_equal(made, count, f"the number of storages held under a limit of {limit} descriptors")
    expect_equal(values, list(range(count)), "their values")
