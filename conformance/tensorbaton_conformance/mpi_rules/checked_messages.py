"""Sends, receives and probes while they are checked. Each function takes mpi4py's own arguments last."""

from _thread import get_ident
from typing import Any

from mpi4py import MPI

from . import buffers
from .buffers import PICKLED, Buffer
from .calls import ANY, BEGUN, PROBE, RECEIVE, RECEIVED, SEND, WITHDRAWN, Call, Site
from .communicators import Known
from .methods import Method, was_refused
from .recorder import Pending, recorder

__tracebackhide__ = True

_SOURCE, _TAG = MPI.ANY_SOURCE, MPI.ANY_TAG
_Described = tuple[Call, Buffer | None]
persistent: dict[int, tuple[Known, Call, Buffer | None, Buffer | None]] = {}
"""By handle, what a persistent request does each time that it is started."""


def _describe(kind: int, method: Method, known: Known, site: Site, buf: Any, peer: Any, tag: Any) -> Any:
    """The call and its buffer, or `None` if it has no peer."""
    try:
        peer, tag = peer.__index__(), ANY if tag == _TAG else tag.__index__()
    except AttributeError:
        return None
    if peer == _SOURCE and kind != SEND:
        peer = ANY
    elif not 0 <= peer < known.size:
        return None
    buffer = None if method.pickles or kind == PROBE else buffers.read(buf)
    data = PICKLED if method.pickles and kind != PROBE else buffer and buffer.layout.data
    gives, takes = (data, None) if kind == SEND else (None, data)
    return recorder.call(known, kind, method.name, known.key, site, peer, tag, gives, takes), buffer


def _block(
    sending: _Described | None, receiving: _Described | None, status: Any, run: Any, *arguments: Any
) -> Any:
    """Runs a blocking call, which takes `status` last if it receives."""
    log, numbers, thread = recorder.log, [], get_ident()
    for half in sending, receiving:
        if half:
            call, buffer = half
            sends = half is sending
            recorder.check_buffers(call, buffer if sends else None, None if sends else buffer)
            numbers.append(number := next(recorder.numbers))
            digest = buffers.digest(buffer) if sends else None
            log.append((BEGUN, number, call, digest, recorder.keeper is not None))
    if not numbers:
        return run(*arguments)
    recorder.waiting[thread] = call, tuple(numbers), False
    try:
        result = run(*arguments)
    except BaseException as error:
        if receiving and not was_refused(error):
            note_received(numbers.pop(), call, status, error=error)
        else:
            log += [(WITHDRAWN, number) for number in numbers]
        raise
    finally:
        recorder.waiting.pop(thread, None)
    if receiving:
        note_received(number, call, status)
    return result


def note_received(
    number: int,
    call: Call,
    status: MPI.Status,
    buffer: Buffer | None = None,
    error: BaseException | None = None,
) -> None:
    source = status.source if call.peer == ANY else call.peer
    tag = status.tag if call.tag == ANY else call.tag
    truncated = isinstance(error, MPI.Exception) and error.Get_error_class() == MPI.ERR_TRUNCATE
    size = None if truncated else status.count
    digest = None if buffer is None or error else buffers.digest(buffer, size)
    recorder.log.append((RECEIVED, number, source, tag, size, digest, call))


def send(method: Method, known: Known, comm: Any, buf: Any, dest: Any, tag: Any = 0) -> Any:
    sending = _describe(SEND, method, known, recorder.site(), buf, dest, tag)
    return _block(sending, None, None, method.run, comm, buf, dest, tag)


def receive(
    method: Method,
    known: Known,
    comm: Any,
    buf: Any = None,
    source: Any = _SOURCE,
    tag: Any = _TAG,
    status: Any = None,
) -> Any:
    receiving = _describe(RECEIVE, method, known, recorder.site(), buf, source, tag)
    status = MPI.Status() if status is None else status
    return _block(None, receiving, status, method.run, comm, buf, source, tag, status)


def exchange(
    method: Method,
    known: Known,
    comm: Any,
    sendbuf: Any,
    dest: Any,
    sendtag: Any = 0,
    recvbuf: Any = None,
    source: Any = _SOURCE,
    recvtag: Any = _TAG,
    status: Any = None,
) -> Any:
    site = recorder.site()
    sending = _describe(SEND, method, known, site, sendbuf, dest, sendtag)
    receiving = _describe(RECEIVE, method, known, site, recvbuf, source, recvtag)
    status = MPI.Status() if status is None else status
    arguments = comm, sendbuf, dest, sendtag, recvbuf, source, recvtag, status
    return _block(sending, receiving, status, method.run, *arguments)


def replace(
    method: Method,
    known: Known,
    comm: Any,
    buf: Any,
    dest: Any,
    sendtag: Any = 0,
    source: Any = _SOURCE,
    recvtag: Any = _TAG,
    status: Any = None,
) -> Any:
    site = recorder.site()
    sending = _describe(SEND, method, known, site, buf, dest, sendtag)
    receiving = _describe(RECEIVE, method, known, site, buf, source, recvtag)
    status = MPI.Status() if status is None else status
    return _block(sending, receiving, status, method.run, comm, buf, dest, sendtag, source, recvtag, status)


def start_send(method: Method, known: Known, comm: Any, buf: Any, dest: Any, tag: Any = 0) -> Any:
    sending = _describe(SEND, method, known, recorder.site(), buf, dest, tag)
    request = method.run(comm, buf, dest, tag)
    if sending:
        begin(method, known, request, sending[0], sending[1], None)
    return request


def start_receive(
    method: Method, known: Known, comm: Any, buf: Any = None, source: Any = _SOURCE, tag: Any = _TAG
) -> Any:
    receiving = _describe(RECEIVE, method, known, recorder.site(), buf, source, tag)
    request = method.run(comm, buf, source, tag)
    if receiving:
        begin(method, known, request, receiving[0], None, receiving[1])
    return request


def begin(
    method: Method, known: Known, request: Any, call: Call, gives: Buffer | None, takes: Buffer | None
) -> None:
    if not method.persistent:
        recorder.begin(call, request, gives, takes, buffers.digest(gives) if call.kind == SEND else None)
        return
    # The program may free a datatype before it starts the request.
    gives, takes = (one if one and one.layout.dense else None for one in (gives, takes))
    persistent[request.handle] = known, call, gives, takes


def start_exchange(method: Method, known: Known, comm: Any, *arguments: Any, **keywords: Any) -> Any:
    """Its status is not reliable in every library, so a receive from anyone stays unresolved."""
    request = method.run(comm, *arguments, **keywords)
    names: tuple[str, ...] = ("sendbuf", "dest", "sendtag", "recvbuf", "source", "recvtag")
    if method.name.endswith("replace"):
        names = ("buf", "dest", "sendtag", "source", "recvtag")
    get = {**dict(zip(names, arguments, strict=False)), **keywords}.get
    site = recorder.site()
    for kind, buf, peer, tag in (
        (SEND, get("sendbuf", get("buf")), get("dest"), get("sendtag", 0)),
        (RECEIVE, get("recvbuf", get("buf")), get("source", _SOURCE), get("recvtag", _TAG)),
    ):
        if half := _describe(kind, method, known, site, buf, peer, tag):
            recorder.log.append((BEGUN, next(recorder.numbers), half[0], None, recorder.keeper is not None))
            # No operation has this number, so a wait for the request is never called hopeless.
            call = half[0]._replace(kind=PROBE)
            recorder.pending[id(request)] = Pending(next(recorder.numbers), call, request, recorder.keeper)
    return request


def probe(
    method: Method, known: Known, comm: Any, source: Any = _SOURCE, tag: Any = _TAG, status: Any = None
) -> Any:
    site, thread = recorder.site(), get_ident()
    status = MPI.Status() if status is None else status
    if method.blocks and (probing := _describe(PROBE, method, known, site, None, source, tag)):
        recorder.waiting[thread] = probing[0], (), False
    try:
        found = method.run(comm, source, tag, status)
    finally:
        recorder.waiting.pop(thread, None)
    # A matched probe takes the message, like a receive that is yet to be completed.
    if isinstance(found, MPI.Message) and (
        taken := _describe(PROBE, method, known, site, None, status.source, status.tag)
    ):
        recorder.begin(taken[0]._replace(kind=RECEIVE), found, None, None)
    return found


def receive_matched(method: Method, message: Any, *arguments: Any, **keywords: Any) -> Any:
    """`Recv`, `recv`, `Irecv` and `irecv` of a message."""
    if (pending := recorder.pending.get(id(message)) or _copy_of(message)) is None:
        return method.run(message, *arguments, **keywords)
    names = ["buf"] * (not method.pickles) + ["status"] * method.blocks
    if len(arguments) > len(names):
        return method.run(message, *arguments, **keywords)
    keywords.update(zip(names, arguments, strict=False))
    buffer = None if method.pickles else buffers.read(keywords.get("buf"))
    data = PICKLED if method.pickles else buffer.layout.data if buffer else None
    call = pending.call._replace(name=method.name, site=recorder.site(), takes=data)
    if method.blocks and keywords.get("status") is None:
        keywords["status"] = MPI.Status()
    try:
        result = method.run(message, **keywords)
    except BaseException as error:
        if method.blocks and not was_refused(error):
            recorder.release(pending)
            note_received(pending.number, call, keywords["status"], error=error)
        raise
    recorder.release(pending)
    if method.blocks:
        note_received(pending.number, call, keywords["status"])
    else:
        pending = recorder.pending[id(result)] = Pending(pending.number, call, result, pending.keeper)
        recorder.occupy(pending, None, buffer)
    return result


def _copy_of(message: MPI.Message) -> Pending | None:
    return next((one for one in list(recorder.pending.values()) if one.request == message), None)
