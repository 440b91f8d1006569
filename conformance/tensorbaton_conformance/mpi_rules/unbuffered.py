"""What takes the place of calls that MPI may complete before the other side is there. All of it is allowed by MPI."""

from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from . import buffers
from .checked_collectives import PARAMETERS
from .methods import Method

__tracebackhide__ = True

_SYNCHRONOUS = {
    "Send": "Ssend",
    "Isend": "Issend",
    "Send_init": "Ssend_init",
    "send": "ssend",
    "isend": "issend",
}
_SOURCE, _TAG = MPI.ANY_SOURCE, MPI.ANY_TAG


def in_place_of(method: Method, originals: dict[str, Any]) -> Callable[..., Any]:
    """`originals` are the methods of `Comm`."""
    start, receive = (
        originals[name] for name in (("issend", "recv") if method.pickles else ("Issend", "Recv"))
    )

    def exchange(
        comm: Any,
        sendbuf: Any,
        dest: Any,
        sendtag: Any = 0,
        recvbuf: Any = None,
        source: Any = _SOURCE,
        recvtag: Any = _TAG,
        status: Any = None,
    ) -> Any:
        request = start(comm, sendbuf, dest, sendtag)
        received = receive(comm, recvbuf, source, recvtag, status)
        originals["Wait"](request)
        return received

    def replace(comm: Any, buf: Any, dest: Any, sendtag: Any = 0, *rest: Any, **keywords: Any) -> Any:
        buffer = buffers.read(buf)
        if not (buffer and buffer.layout.dense and buffer.memory()):
            return method.original(comm, buf, dest, sendtag, *rest, **keywords)
        copy = [buffer.memory().tobytes(), buffer.layout.elements, buffer.layout.datatype]
        return exchange(comm, copy, dest, sendtag, buf, *rest, **keywords)

    def together(comm: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method.original(comm, *arguments, **keywords)
        originals["Barrier"](comm)
        return result

    if method.name in _SYNCHRONOUS:
        return originals[_SYNCHRONOUS[method.name]]  # type: ignore[no-any-return]
    if method.blocks and PARAMETERS.get(method.base):
        return together
    others: dict[str, Callable[..., Any]] = {"sendrecv": exchange, "sendrecv_replace": replace}
    return others.get(method.name.lower(), method.original)
