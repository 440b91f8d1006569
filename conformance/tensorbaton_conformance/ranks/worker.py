"""The program of a rank that the reporter starts: `python -m tensorbaton_conformance.ranks.worker [RANK]`."""

import functools
import json
import os
import sys

from . import launcher, wire
from .rank import Server, start_mpi
from .starting import ORDERS_VARIABLE, Collection


def main() -> int:
    orders = json.loads(os.environ.pop(ORDERS_VARIABLE))
    sys.path[:] = orders["path"]
    try:
        world = None if sys.argv[1:] else start_mpi(orders["size"])
    except launcher.WrongLauncher as error:
        sys.exit(str(error))
    rank = int(sys.argv[1]) if world is None else world.rank
    connect = functools.partial(Server, wire.Invitation(**orders["invitation"]), rank, world)
    if not orders["collection"]:
        return connect().serve()
    from .rank_session import collect_and_serve

    return collect_and_serve(connect, Collection(**orders["collection"]))


if __name__ == "__main__":
    sys.exit(main())
