"""Names each communicator alike on all its ranks, without a word between them.

Ranks make their communicators in the same order, so the parent, the members and a count tell which one it is.
One that native code made has no name here, and calls on it are not checked.
"""

import collections
import hashlib
from typing import Any

from mpi4py import MPI

from .calls import Communicator


class Known:
    def __init__(self, comm: Any, about: Communicator, rank: int, for_one_test: bool) -> None:
        self.comm: MPI.Comm | None = comm and MPI.Comm(comm)
        """`None` once it is freed."""
        self.about = about
        self.key = about.key
        self.rank = rank
        self.size = len(about.peers)
        self.between_groups = about.members != about.peers
        self.for_one_test = for_one_test
        self.collectives = 0
        self.announced = False
        self._made: collections.Counter[Any] = collections.Counter()

    def next_key(self, *what: Any) -> str:
        self._made[what] += 1
        return _key(self.key, what, self._made[what])

    def stand_in(self, key: str, members: tuple[int, ...] | None = None) -> "Known":
        """For collectives that are in no order with this communicator's others."""
        about = self.about._replace(key=key)
        return Known(
            None, about._replace(members=members, peers=members) if members else about, self.rank, True
        )


_is_initialized = MPI.Is_initialized  # a harness that has started MPI may hide that from the program
by_handle: dict[int, Known] = {}
_NO_PARENT = Known(None, Communicator("", "", (), ()), 0, False)


def _key(*what: Any) -> str:
    return hashlib.blake2b(repr(what).encode(), digest_size=8).hexdigest()


def find(comm: MPI.Comm) -> Known | None:
    if known := by_handle.get(comm.handle):
        return known
    if comm in (MPI.COMM_WORLD, MPI.COMM_SELF) and is_running():
        name = "COMM_WORLD" if comm == MPI.COMM_WORLD else "COMM_SELF"
        return adopt(comm, name, name)
    return None


def is_running() -> bool:
    return _is_initialized() and not MPI.Is_finalized()


def in_world(group: MPI.Group) -> tuple[int, ...] | None:
    """Its ranks' numbers in COMM_WORLD. `None` if it reaches beyond."""
    if not is_running():  # a session's communicators need no COMM_WORLD
        return None
    world = MPI.COMM_WORLD.Get_group()
    ranks = tuple(group.Translate_ranks(None, world))
    world.Free()
    return None if MPI.UNDEFINED in ranks else ranks


def _ranks(comm: Any) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    groups = [comm.Get_group(), *([comm.Get_remote_group()] if comm.Is_inter() else [])]
    ranks = [in_world(group) for group in groups]
    for group in groups:
        group.Free()
    own, remote = ranks[0], ranks[-1]
    if own is None or remote is None:
        return None
    return (own if len(ranks) == 1 else tuple(sorted(own + remote))), remote


def adopt(comm: MPI.Comm, name: str, identity: str, for_one_test: bool = False) -> Known | None:
    """Checks calls on a communicator from now on. All its ranks give the same `identity`."""
    if not (ranks := _ranks(comm)):
        return None
    about = Communicator(_key(identity, ranks[0]), name, *ranks)
    known = by_handle[comm.handle] = Known(comm, about, comm.Get_rank(), for_one_test)
    return known


def note_made(parent: Known | None, method: str, made: Any, tag: Any = None) -> None:
    """`parent` is `None` where the members need not have one in common."""
    name = f"{parent.about.name}.{method}()" if parent else f"{method}()"
    parent = parent or _NO_PARENT
    if isinstance(made, tuple):  # nothing may be asked of it until its request completes
        about = parent.about._replace(key=parent.next_key("Idup"), name=name)
        by_handle[made[0].handle] = known = Known(None, about, parent.rank, parent.for_one_test)
    elif made and (ranks := _ranks(made)):
        known = Known(
            made, Communicator(parent.next_key(ranks[0], tag), name, *ranks), made.Get_rank(), False
        )
        by_handle[made.handle] = known
        known.for_one_test = parent.for_one_test


def note_freed(comm: MPI.Comm) -> None:
    if known := by_handle.pop(comm.handle, None):
        known.comm = None
