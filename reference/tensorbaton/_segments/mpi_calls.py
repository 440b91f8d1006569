"""Starting on MPI, with a deadline on every call: a blocking one would spin, and ignore Ctrl-C."""

import os
import socket
import time
from pathlib import Path
from typing import Any

from .._deadline import Deadline
from .launchers import launcher
from .peers import timed_out

_POLL_SECONDS = 0.0005
_abandoned: list[object] = []


def abandon(requests: object) -> None:
    """Keep unfinished requests for good, since MPI may still touch their buffers."""
    _abandoned.append(requests)


def library() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second if mpi4py finds no library
        raise ImportError(f"the mpi transport needs an MPI and 'tensorbaton[mpi]': {error}") from error
    return MPI


def world() -> Any:
    mpi, given = library(), launcher()
    if given and given.size != mpi.COMM_WORLD.size:
        raise RuntimeError(
            f"the launcher started {given.size} ranks but MPI sees {mpi.COMM_WORLD.size}: the launcher "
            f"belongs to another MPI than the one mpi4py loaded, {mpi.get_vendor()[0]}"
            + ("" if given.program == "mpirun" else f", or {given.program} was not set up for MPI")
        )
    return mpi.COMM_WORLD


def host() -> tuple[object, ...]:
    """Equal for two ranks that can reach each other's Unix sockets, and so can share memory."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return boot, os.readlink("/proc/self/ns/net"), socket.gethostname(), os.geteuid()


def duplicate(label: str, comm: Any, deadline: Deadline) -> Any:
    """A communicator of our own, so that our messages never meet the caller's."""
    if not isinstance(comm, library().Intracomm) or not comm:
        raise TypeError(f"comm must be a live mpi4py intracommunicator, not {comm!r}")
    copy, request = comm.Idup()
    while not request.Test():
        if deadline.expired():
            abandon((copy, request))
            raise timed_out(
                label, deadline, set(range(comm.size)) - {comm.rank}, "join (one or more has not)"
            )
        time.sleep(_POLL_SECONDS)
    return copy


def gather(label: str, comm: Any, value: Any, deadline: Deadline, to_do: str) -> list[Any]:
    """Every rank's `value`, in rank order."""
    from mpi4py.util import pkl5  # takes values of any size

    comm = pkl5.Intracomm(comm)
    values = {comm.rank: value}
    sends = {rank: comm.isend(value, rank) for rank in range(comm.size) if rank != comm.rank}
    while True:
        for rank in set(range(comm.size)) - values.keys():
            if message := comm.improbe(rank):
                values[rank] = message.recv()
        sends = {rank: request for rank, request in sends.items() if not request.test()[0]}
        missing = set(range(comm.size)) - values.keys() or sends.keys()
        if not missing:
            return [values[rank] for rank in range(comm.size)]
        if deadline.expired():
            abandon(sends)
            raise timed_out(label, deadline, missing, to_do)
        time.sleep(_POLL_SECONDS)
