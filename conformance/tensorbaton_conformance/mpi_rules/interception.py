"""Puts wrappers in the place of mpi4py's methods.

They go into mpi4py's own classes. A subclass in the place of `COMM_WORLD` would miss references taken earlier,
copies, `MPI.Request.Waitall` and `MPI.Comm.Send(comm, ...)`, and half a conversation looks like a fault.
"""

import ctypes
import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ClassMethodDescriptorType
from typing import Any

from mpi4py import MPI

from . import buffers, communicators, unbuffered
from . import checked_collectives as collectives
from . import checked_messages as messages
from . import checked_requests as requests
from .methods import Method
from .recorder import recorder

__tracebackhide__ = True

_Function = Callable[..., Any]
_MODES = ("send", "bsend", "ssend", "rsend")
_ON_COMMUNICATORS: dict[str, _Function] = {
    **dict.fromkeys(_MODES, messages.send),
    **{name: messages.start_send for mode in _MODES for name in (f"i{mode}", f"{mode}_init")},
    "recv": messages.receive,
    **dict.fromkeys(["irecv", "recv_init"], messages.start_receive),
    "sendrecv": messages.exchange,
    "sendrecv_replace": messages.replace,
    **dict.fromkeys(["isendrecv", "isendrecv_replace"], messages.start_exchange),
    **dict.fromkeys(["probe", "mprobe", "improbe"], messages.probe),
    **{
        name: collectives.collective
        for base in collectives.PARAMETERS
        for name in (base, f"i{base}", f"{base}_init")
    },
    **{name.lower(): collectives.make for name in collectives.MAKERS},
}
_ON_REQUESTS: dict[str, _Function] = {
    **dict.fromkeys(["wait", "test", "get_status"], requests.one),
    **{
        verb + which: requests.many
        for verb in ("wait", "test", "get_status_")
        for which in ("any", "all", "some")
    },
    **dict.fromkeys(["start", "startall"], requests.start),
    "cancel": requests.cancel,
}
_PICKLE_KEYWORDS = {"obj": "buf", "sendobj": "sendbuf"}

_replaced: dict[type, tuple[dict[str, Any], dict[str, Any]]] = {}
_methods: list[Method] = []
_originals = {**vars(MPI.Comm), "Wait": MPI.Request.Wait}


def _on_communicator(method: Method, checked: _Function) -> _Function:
    by_handle, always = communicators.by_handle, checked is collectives.make or method.persistent
    counted = checked in (collectives.make, collectives.collective) and method.name != "Create_group"
    renames = method.pickles and checked is not collectives.collective

    def wrapper(comm: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if renames and keywords and not keywords.keys().isdisjoint(_PICKLE_KEYWORDS):
            arguments = (keywords.pop("obj" if "obj" in keywords else "sendobj"), *arguments)
        try:
            known = by_handle.get(comm.handle) or communicators.find(comm)
        except AttributeError:
            known = None
        if known is None:
            return method.original(comm, *arguments, **keywords)
        known.collectives += counted
        if known.comm is None:  # from Idup, and evidently complete
            known.comm = MPI.Comm(comm)
        if recorder.checking or always:
            return checked(method, known, comm, *arguments, **keywords)
        result = method.run(comm, *arguments, **keywords)
        if type(result) is MPI.Request and not known.for_one_test:
            _remember(result)
        return result

    return wrapper


def _remember(request: MPI.Request) -> None:
    """To tell after a failure whether the test left any behind."""
    (kept := recorder.unchecked_requests).append(request)
    if (size := len(kept)) >= 1024 and not size & (size - 1):
        kept[:size] = filter(None, kept[:size])


def _on_request(method: Method, checked: _Function) -> _Function:
    def wrapper(first: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if recorder.checking:
            return checked(method, first, *arguments, **keywords)
        return method.original(first, *arguments, **keywords)

    return wrapper


def _on_message_class(method: Method) -> _Function:
    """`Message.Probe(comm)` is `comm.Mprobe()`."""
    name = {"Probe": "Mprobe", "Iprobe": "Improbe", "probe": "mprobe", "iprobe": "improbe"}[method.name]

    def wrapper(kind: type, comm: Any, *arguments: Any, **keywords: Any) -> Any:
        found = getattr(MPI.Comm, name)(comm, *arguments, **keywords)
        return found if found is None or kind is MPI.Message else kind(found)

    return wrapper


def _before(note: _Function, method: Method) -> _Function:
    def wrapper(self: Any) -> Any:
        note(self)
        return method.original(self)

    return wrapper


def _put(owner: type, entries: dict[str, Any]) -> None:
    """`setattr` refuses an extension's class. Its dictionary is behind the read-only view."""
    gc.get_referents(vars(owner))[0].update(entries)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def switch(wrapped: bool) -> None:
    """Puts in the wrappers, or mpi4py's own methods."""
    for owner, versions in _replaced.items():
        _put(owner, versions[wrapped])


def _replace(owner: type, name: str, wrap: Callable[[Method], _Function], for_good: bool = False) -> None:
    entry = vars(owner)[name]
    method = Method(name, getattr(entry, "__func__", entry))
    wrapper: Any = functools.wraps(method.original)(wrap(method))
    of_the_class = isinstance(entry, classmethod | ClassMethodDescriptorType)
    _put(owner, {name: classmethod(wrapper) if of_the_class else wrapper})
    if issubclass(owner, MPI.Comm):
        _methods.append(method)
    if not for_good:
        originals, wrappers = _replaced.setdefault(owner, ({}, {}))
        originals[name], wrappers[name] = entry, vars(owner)[name]


@functools.cache
def install() -> None:
    """Until `recorder.start`, the wrappers only follow communicators and count collectives."""
    owner: type
    for owner in (MPI.Comm, MPI.Intracomm, MPI.Topocomm, MPI.Cartcomm, MPI.Intercomm):
        for name in list(vars(owner)):
            if checked := _ON_COMMUNICATORS.get(name.lower()):
                _replace(owner, name, functools.partial(_on_communicator, checked=checked))
    for owner in (MPI.Request, MPI.Prequest):
        for name in list(vars(owner)):
            if checked := _ON_REQUESTS.get(name.lower()):
                _replace(owner, name, functools.partial(_on_request, checked=checked))
    for name in ("Recv", "Irecv", "recv", "irecv"):
        _replace(MPI.Message, name, functools.partial(_on_request, checked=messages.receive_matched))
    for name in ("Probe", "Iprobe", "probe", "iprobe"):
        _replace(MPI.Message, name, _on_message_class)
    # MPI uses handles again, so these stay even while a benchmark is timed.
    _replace(MPI.Request, "Free", lambda method: lambda request: requests.free(method, request), True)
    _replace(MPI.Datatype, "Free", functools.partial(_before, buffers.forget_datatype), True)
    for name in ("Free", "Disconnect"):
        _replace(MPI.Comm, name, functools.partial(_before, communicators.note_freed), True)


def set_unbuffered(wanted: bool) -> None:
    if wanted != recorder.unbuffered:
        recorder.unbuffered = wanted
        for method in _methods:
            method.run = unbuffered.in_place_of(method, _originals) if wanted else method.original


@contextmanager
def suspended() -> Iterator[None]:
    """mpi4py is as it came. All ranks must do this around the same calls."""
    was_checking, was_unbuffered = recorder.checking, recorder.unbuffered
    recorder.hold(True)
    recorder.checking = False
    set_unbuffered(False)
    switch(False)
    try:
        yield
    finally:
        switch(True)
        set_unbuffered(was_unbuffered)
        recorder.checking = was_checking
        recorder.hold(False)
