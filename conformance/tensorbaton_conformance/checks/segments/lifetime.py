"""Groups and segments as they are made and closed."""

import contextlib
import gc
import os
import re
import tempfile
from pathlib import Path

import psutil

from ...trial.peer import Peer
from .. import SHARED_MEMORY, Trial, check, expect, expect_equal
from ._exchange import A_WHILE, Exchange, require

_CYCLES = 8


@check("segments.group-attributes", "behaviour", ranks=(3,))
def group_attributes(trial: Trial, peer: Peer) -> None:
    """A group shows its rank, its size and its transport."""
    require(peer.group, "rank")
    for name, wanted in (("rank", peer.rank), ("size", peer.size), ("transport", peer.transport)):
        expect_equal(getattr(peer.group, name, wanted), wanted, f"group.{name}")


@check("segments.barrier", "safety", ranks=(3,))
def barrier(trial: Trial, peer: Peer) -> None:
    """No rank passes a barrier before all have reached it, each time it is used."""
    require(peer.group, "barrier")
    for turn in range(40):
        if turn in (0, 1, 5) and peer.rank == turn % peer.size:
            peer.happens(f"passed {turn}", within=A_WHILE)
        peer.announce(f"rank {peer.rank} reached {turn}")
        with peer.expecting(f"barrier {turn} to release every rank"):
            peer.group.barrier()
        absent = [rank for rank in range(peer.size) if not peer.happens(f"rank {rank} reached {turn}")]
        expect(not absent, f"barrier {turn} to wait for all ranks", f"it let go before ranks {absent} came")
        peer.announce(f"passed {turn}")


@check("segments.late-arrival", "safety", ranks=(3,))
def late_arrival(trial: Trial, peer: Peer) -> None:
    """A rank that is late to join, or to add a segment, misses nothing that the others have pushed."""
    if peer.rank == 0:
        peer.happens("sent", within=A_WHILE)
    group = peer.group
    for late in (0, peer.size - 1):
        if peer.rank == late:
            peer.happens(f"sent on {late}", within=A_WHILE)
        with Exchange(trial, peer, number=late, group=group) as exchange:
            exchange.send(0)
            peer.announce("sent")
            peer.announce(f"sent on {late}")
            exchange.receive(0)


@check("segments.close-loses-nothing", "safety", ranks=(2,))
def close_loses_nothing(trial: Trial, peer: Peer) -> None:
    """A rank that has finished and closes its segment does not take its last message from a slower one."""
    for slow in range(peer.size):
        with Exchange(trial, peer, 40_000, slow) as exchange:
            require(exchange.segment, "close")
            exchange.send(0)
            if peer.rank == slow:
                peer.happens(f"closed {slow}", within=A_WHILE)
            exchange.receive(0)
        peer.announce(f"closed {slow}")


@check("segments.number-reuse", "safety", ranks=(3,))
def number_reuse(trial: Trial, peer: Peer) -> None:
    """A segment that takes the number of a closed one inherits none of its messages."""
    for life, size in enumerate([100, 100, 300, 100]):
        with Exchange(trial, peer, size) as exchange:
            require(exchange.segment, "close")
            if life == 1 and peer.rank == 1:
                peer.happens("reduced in the second life", within=A_WHILE)
            exchange.round(2 * life)
            if life == 1:
                peer.announce("reduced in the second life")
            exchange.round(2 * life + 1)


@check("segments.groups-are-apart", "safety", needs=["join"], ranks=(2,))
def groups_are_apart(trial: Trial, peer: Peer) -> None:
    """Groups of different names share nothing, even where their segments have the same number."""
    other = peer.new_group()
    with Exchange(trial, peer) as first, Exchange(trial, peer, group=other) as second:
        first.store(0)
        second.store(1)
        first.push(0)
        second.push(1)
        first.receive(0)
        second.receive(1)
    if hasattr(other, "close"):
        other.close()


@check("segments.nothing-left", "safety", ranks=(2,))
def nothing_left(trial: Trial, peer: Peer) -> None:
    """Closed groups leave no file, and do not pile up descriptors, mappings, threads or processes."""
    files: set[Path] = set()
    for cycle in range(_CYCLES + 2):
        if cycle == 2:  # the first use may set up what lasts, such as a resource tracker
            gc.collect()
            before, lasting = _holdings(), _open_files()
        group = peer.new_group()
        require(group, "close")
        with Exchange(trial, peer, group=group) as exchange:
            exchange.round(cycle)
            if cycle >= 2:
                files |= _open_files() - lasting
        with peer.expecting("the group to close"):
            group.close()
        del group, exchange
    gc.collect()
    peer.meet()
    for folder in (SHARED_MEMORY, Path(tempfile.gettempdir())):
        files.update(folder.glob(f"*{trial.folder.name}-*"))
    left = sorted(str(path) for path in files if path.exists())
    if trial.folder.exists():  # not on another host
        for path in left:
            trial.remove_afterwards(path)
    expect(not left, "no file to outlast its group", f"{len(left)} did, such as {left[:3]}")
    for what, count in _holdings().items():
        grown = count - before[what]
        expect(grown < _CYCLES, f"no more {what} after {_CYCLES} groups were closed", f"{grown} more")


def _shared_mappings() -> list[str]:
    """Without MPI's own, which it keeps for each communicator."""
    lines = re.findall(r"^\S+ ...s \S+ \S+ \S+ +(.*)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return [name for name in lines if not re.search("mpich_|ucx_|vader_|sm_segment|pmix|SYSV", name)]


def _open_files() -> set[Path]:
    names = _shared_mappings()
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            names.append(os.readlink(f"/proc/self/fd/{descriptor}"))
    return {
        Path(name) for name in names if name.startswith((f"{SHARED_MEMORY}/", f"{tempfile.gettempdir()}/"))
    }


def _holdings() -> dict[str, int]:
    process = psutil.Process()
    return {
        "open descriptors": process.num_fds(),
        "shared mappings": len(_shared_mappings()),
        "threads": process.num_threads(),
        "child processes": len(process.children()),
    }
