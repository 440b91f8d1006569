"""What a rank finds left over after a test."""

import time
from collections.abc import Callable

from mpi4py import MPI

from . import communicators
from .calls import ANY, RECEIVE
from .recorder import Pending, recorder

_ARRIVAL_SECONDS = 0.5
_abandoned: list[object] = []  # MPI may still use their buffers


def accuse_open_requests(may_outlive: Callable[[Pending], bool]) -> list[int]:
    """Returns the numbers of those that are excused."""
    excused = []
    for pending in list(recorder.pending.values()):
        if pending.request and may_outlive(pending):
            excused.append(pending.number)
        elif pending.request:
            fault = (
                "a request was cancelled, and never completed"
                if pending.cancelled
                else "a request was never completed"
            )
            if isinstance(pending.request, MPI.Message) and pending.call.kind == RECEIVE:
                fault = "a message was matched, and never received"
            recorder.accuse(fault, pending.call)
    return excused


def abandon_requests(keep: Callable[[Pending], bool]) -> None:
    for pending in list(recorder.pending.values()):
        if not (pending.request and keep(pending)):
            known = recorder.used.get(pending.call.comm)
            if pending.request:
                _abandoned.append(pending.request)
                if not (known and known.for_one_test):
                    recorder.unchecked_requests.append(pending.request)
            recorder.release(pending)


def first_unreceived(suspects: list[tuple[str, int, int]]) -> int | None:
    """The place of the first of these messages that is really there. Native code may have received the others."""
    end = time.monotonic() + _ARRIVAL_SECONDS
    all_known = {known.key: known for known in communicators.by_handle.values()}
    while suspects:
        for place, (key, source, tag) in enumerate(suspects):
            comm = all_known[key].comm if key in all_known else None
            if (
                comm is None
                or not communicators.is_running()
                or comm.Iprobe(MPI.ANY_SOURCE if source == ANY else source, tag)
            ):
                return place
        if time.monotonic() > end:
            break
    return None


def lasting_state() -> tuple[dict[str, int], bool]:
    """Of the communicators that later tests may use: each one's count of collectives, and whether anything is open."""
    if not communicators.is_running():
        return {}, False
    communicators.find(MPI.COMM_WORLD)
    lasting = [known for known in communicators.by_handle.values() if not known.for_one_test and known.comm]
    # MPI shows a message only after it has been given some turns to make progress.
    unreceived = any(known.comm and known.comm.Iprobe() for _ in range(20) for known in lasting)
    return {one.key: one.collectives for one in lasting}, unreceived or any(recorder.unchecked_requests)
