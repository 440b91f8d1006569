"""The calls that start, complete, cancel and free requests, while they are checked."""

from _thread import get_ident
from typing import Any

from mpi4py import MPI

from . import buffers
from .calls import RECEIVE, SEND, WAIT, WITHDRAWN, Site
from .checked_messages import note_received, persistent
from .methods import Method, was_refused
from .recorder import Pending, recorder

__tracebackhide__ = True

_get_status = MPI.Request.Get_status  # taken before the wrappers are put in


def _pending(requests: Any) -> list[Pending | None]:
    table = recorder.pending
    found = [table.get(id(request)) for request in requests]
    for place, request in enumerate(requests):
        if found[place] is None and table and isinstance(request, MPI.Request) and request:
            # A copy, as `MPI.Request(other)` makes, takes the place of the first with its handle.
            ids = set(map(id, requests))
            for one in list(table.values()):
                if one.request == request and id(one.request) not in ids:
                    del table[id(one.request)]
                    found[place] = table[id(request)] = one
                    one.request = request
                    break
    return found


def _complete(pending: Pending, method: Method, site: Site, status: MPI.Status, error: Any = None) -> None:
    call = pending.call
    if pending.cancelled and status.Is_cancelled():
        recorder.log.append((WITHDRAWN, pending.number))
    else:
        if not error and pending.watched and pending.watched.was_written():
            ending = recorder.call(None, WAIT, method.name, "", site)
            recorder.accuse("a buffer changed while it was in flight, between these calls", call, ending)
        if call.kind == RECEIVE:
            note_received(pending.number, call, status, pending.buffer, error)
    recorder.release(pending)


def _is_over(request: Any) -> bool:
    """As is one that is null or inactive, or whose peer is `PROC_NULL`."""
    return type(request) in (MPI.Request, MPI.Prequest) and _get_status(request)


def _run(method: Method, site: Site, found: list[Pending | None], requests: Any, *arguments: Any) -> Any:
    numbers, thread, all_known = [], get_ident(), True
    for pending, request in zip(found, requests, strict=True):
        if pending is None:
            all_known = all_known and _is_over(request)
            continue
        numbers.append(pending.number)
        if pending.watched and pending.watched.receives:
            pending.watched.look()
    if all_known and method.base.startswith("wait"):
        call = recorder.call(None, WAIT, method.name, "", site)
        recorder.waiting[thread] = call, tuple(numbers), method.base in ("waitany", "waitsome")
    try:
        return method.run(*arguments)
    finally:
        recorder.waiting.pop(thread, None)


def one(method: Method, request: Any, status: Any = None) -> Any:
    """`Wait`, `Test` and `Get_status`, and their forms for pickles."""
    pending = recorder.pending.get(id(request)) or _pending([request])[0]
    if pending is None:
        return method.run(request, status)
    site = recorder.site()
    status = MPI.Status() if status is None else status
    try:
        result = _run(method, site, [pending], [request], request, status)
    except BaseException as error:
        if not (request and was_refused(error)):
            _complete(pending, method, site, status, error)
        raise
    if method.base == "get_status":
        if result:  # the operation is over, though its request is yet to be completed
            recorder.vacate(pending)
    elif method.base == "wait" or (result[0] if method.pickles else result):
        _complete(pending, method, site, status)
    return result


def many(method: Method, kind: type, requests: Any, statuses: Any = None, status: Any = None) -> Any:
    """`Waitall`, `Testany` and the like."""
    given = statuses if status is None else status
    found = _pending(requests) if hasattr(requests, "__getitem__") else []
    if not any(found):
        return method.run(kind, requests, given)
    site, which = recorder.site(), method.base.removeprefix("get_status_")[-3:]
    own: Any = ([] if which != "any" else MPI.Status()) if given is None or which != "any" else given
    try:
        result = _run(method, site, found, requests, kind, requests, own)
    except BaseException as error:
        for place, pending in enumerate(found):
            if pending and not pending.request:
                _complete_after_error(pending, method, site, own, place if which == "all" else None, error)
        raise
    finally:
        if given is not None and given is not own:
            _hand_over(own, given)
    head = result[0] if isinstance(result, tuple) else result
    if which == "any":
        done = [(head, own)] if head != MPI.UNDEFINED else []
    elif which == "all":
        done = list(enumerate(own)) if method.base == "waitall" or head else []
    else:
        done = list(zip(head or (), own, strict=False))
    for place, its_status in done:
        if (pending := found[place]) and method.base.startswith("get_status"):
            recorder.vacate(pending)
        elif pending:
            _complete(pending, method, site, its_status)
    return result


def _complete_after_error(
    pending: Pending, method: Method, site: Site, own: Any, place: int | None, error: BaseException
) -> None:
    status = own if isinstance(own, MPI.Status) else MPI.Status()
    if place is not None and place < len(own):
        status = own[place]
        error = MPI.Exception(status.error) if status.error else error
    _complete(pending, method, site, status, error)


def _hand_over(own: list[MPI.Status], given: Any) -> None:
    """Fills the program's statuses as mpi4py does."""
    if isinstance(given, list):
        given += [MPI.Status() for _ in own[len(given) :]]
    for ours, theirs in zip(own, given, strict=False):
        theirs.tomemory()[:] = ours.tomemory()


def cancel(method: Method, request: Any) -> None:
    method.run(request)
    if pending := _pending([request])[0]:
        pending.cancelled = True


def free(method: Method, request: Any) -> None:
    """The operation goes on, and nobody will hear of its end."""
    persistent.pop(request.handle, None)
    if pending := _pending([request])[0]:
        if pending.cancelled:
            recorder.log.append((WITHDRAWN, pending.number))
        recorder.release(pending)
    method.run(request)


def start(method: Method, first: Any, *arguments: Any, **keywords: Any) -> None:
    """`Start` and `Startall`."""
    method.run(first, *arguments, **keywords)
    site = recorder.site()
    for request in [first] if method.name == "Start" else (*arguments, *keywords.values())[0]:
        if made := persistent.get(request.handle):
            known, call, gives, takes = made
            call = recorder.call(known, call.kind, call.name, call.comm, site, *call[4:])
            recorder.begin(call, request, gives, takes, buffers.digest(gives) if call.kind == SEND else None)
