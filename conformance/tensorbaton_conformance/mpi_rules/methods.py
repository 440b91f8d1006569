"""One of mpi4py's methods, and what its name says about it."""

import pickle
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

_BAD_ARGUMENT = {
    *(MPI.ERR_ARG, MPI.ERR_BUFFER, MPI.ERR_COMM, MPI.ERR_COUNT, MPI.ERR_DIMS, MPI.ERR_GROUP, MPI.ERR_OP),
    *(MPI.ERR_RANK, MPI.ERR_REQUEST, MPI.ERR_ROOT, MPI.ERR_TAG, MPI.ERR_TOPOLOGY, MPI.ERR_TYPE),
}
_BAD_VALUE = (
    *(TypeError, ValueError, KeyError, AttributeError, OverflowError, BufferError, NotImplementedError),
    pickle.PicklingError,
)


class Method:
    def __init__(self, name: str, original: Callable[..., Any]) -> None:
        self.name = name
        self.original = original
        self.run = original
        """The original, or what takes its place while sends are unbuffered."""
        self.pickles = name[0].islower()
        self.persistent = name.endswith("_init")
        self.blocks = name[0] not in "Ii" and not self.persistent
        self.base = name.lower().removesuffix("_init").removeprefix("i")
        """`gatherv` for `Gatherv`, `Igatherv` and `Gatherv_init`."""


def was_refused(error: BaseException) -> bool:
    """Whether a call that raised this did so before it had any effect on other ranks."""
    if isinstance(error, MPI.Exception):
        return error.Get_error_class() in _BAD_ARGUMENT
    return isinstance(error, _BAD_VALUE)
