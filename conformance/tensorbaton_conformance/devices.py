"""Which checks and benchmark cases apply on the run's device."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from .description import Description
from .gpu import on_cpu
from .results import Outcome, Status

_FORKS = "it forks a process that holds a storage, and CUDA does not survive a fork"
_OUTLIVES = "memory on a GPU ends with the process that made it"
_FILE = "it is about the file or mapping of a storage in host memory"
MEANINGLESS_ON_A_GPU = {
    _FILE: "storage.raw_file storage.files storage.descriptor_free storage.full-filesystem-* "
    "storage.failed-attach-* storage.view-stays-inside",
    _FORKS: "storage.forked-* storage.pool-* storage.process-argument-*",
    _OUTLIVES: "storage.killed-creator-* storage.transfer-outlives-sender storage.churn-* "
    "storage.attacher-holds-name storage.memory-outlives-creator",
    "it steers processes that it forks, and CUDA does not survive a fork": "storage.racing-processes-* "
    "segments.*races-* segments.killed-rank-with-*",
    "it measures the host's memory": "cached_op.memory-* cached_op.dropped-ops-* cached_op.clones-share-*",
}


def device_skip_reason(
    id: str, needs: Collection[str], gpu_only: bool, device: str, about: Description
) -> Outcome | None:
    """Why a check or a benchmark case does not run on this device."""
    if on_cpu(device) and not gpu_only:
        return None
    contract = id.partition(".")[0]
    if contract not in about.placeable and not (gpu_only and needs):
        return Outcome(Status.UNSUPPORTED, seen=f"nothing that it offers of {contract} takes device=")
    if on_cpu(device):
        return Outcome(Status.NOT_RUN, seen="it needs a GPU, and --device cuda")
    for reason, patterns in MEANINGLESS_ON_A_GPU.items():
        if any(fnmatchcase(name, pattern) for name in (id, *needs) for pattern in patterns.split()):
            return Outcome(Status.UNSUPPORTED, seen=reason)
    return None
