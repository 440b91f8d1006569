"""Collectives while they are checked, with the calls that make communicators."""

import operator
from _thread import get_ident
from typing import Any

from mpi4py import MPI

from . import buffers, communicators
from .buffers import Buffer
from .calls import BEGUN, COLLECTIVE, WITHDRAWN, Call, Share
from .checked_messages import begin
from .communicators import Known
from .methods import Method, was_refused
from .recorder import recorder

__tracebackhide__ = True

_BOTH = ("sendbuf", "recvbuf")
PARAMETERS = {
    "barrier": (),
    "bcast": ("buf", "root"),
    **dict.fromkeys(["gather", "gatherv", "scatter", "scatterv"], (*_BOTH, "root")),
    **dict.fromkeys(["allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw"], _BOTH),
    **{f"neighbor_all{rest}": _BOTH for rest in ["gather", "gatherv", "toall", "toallv", "toallw"]},
    "reduce": (*_BOTH, "op", "root"),
    **dict.fromkeys(["allreduce", "scan", "exscan", "reduce_scatter_block"], (*_BOTH, "op")),
    "reduce_scatter": (*_BOTH, "recvcounts", "op"),
}
"""Of the forms for buffers. Those for pickles have no `recvbuf`."""
_PICKLE_PARAMETERS = {
    base: tuple(one for one in names if one != "recvbuf") for base, names in PARAMETERS.items()
}
MAKERS = {
    **dict.fromkeys(["Clone", "Dup", "Dup_with_info", "Idup", "Idup_with_info", "Create", "Merge"], ()),
    **dict.fromkeys(["Split", "Split_type", "Create_dist_graph", "Create_dist_graph_adjacent"], ()),
    "Create_intercomm": (),
    "Create_group": (),
    "Create_cart": ("dims", "periods"),
    "Create_graph": ("index", "edges"),
    "Sub": ("remain_dims",),
}
"""With their first parameters, on which all ranks must agree."""

_OPERATIONS = "MAX MIN SUM PROD LAND BAND LOR BOR LXOR BXOR MAXLOC MINLOC REPLACE NO_OP"
_BY_HANDLE = {getattr(MPI, name).handle: f"op={name}" for name in _OPERATIONS.split()}
_FUNCTIONS = ((max, "op=MAX"), (min, "op=MIN"), (operator.add, "op=SUM"), (operator.mul, "op=PROD"))
_Side = tuple[Share, Buffer | None]
_NOTHING: _Side = (None, None)


def _operation(op: Any, pickles: bool) -> str | None:
    if isinstance(op, MPI.Op):
        return _BY_HANDLE.get(op.handle) or (None if pickles else "op=one of the program's")
    return next((name for function, name in _FUNCTIONS if op is function), None)


def _side(given: Any, blocks: int = 1, varying: bool = False) -> _Side:
    if given is None or given is MPI.IN_PLACE:
        return _NOTHING
    buffer = buffers.read(given, blocks or 1, varying)
    return buffer.layout.data if buffer else None, buffer


def _sides(base: str, known: Known, comm: Any, get: Any, is_root: bool) -> tuple[_Side, _Side]:
    """What this rank gives, and what it takes."""
    sendbuf, recvbuf, size, varying = get("sendbuf"), get("recvbuf"), known.size, base[-1] in "vw"
    in_place = sendbuf is None or sendbuf is MPI.IN_PLACE
    if base in ("allreduce", "reduce", "scan", "exscan"):
        unused = (base == "reduce" and not is_root) or (base == "exscan" and not (known.rank or in_place))
        gives, takes = _side(sendbuf), _NOTHING if unused else _side(recvbuf)
        return (data := gives[0] or takes[0], gives[1]), (data, takes[1])
    if base == "bcast":
        return (_side(get("buf")), _NOTHING) if is_root else (_NOTHING, _side(get("buf")))
    if base.startswith("gather"):
        return _side(sendbuf), _side(recvbuf, size, varying) if is_root else _NOTHING
    if base.startswith("scatter"):
        return _side(sendbuf, size, varying) if is_root else _NOTHING, _side(recvbuf)
    if base.startswith("all"):
        takes = _side(recvbuf, size, varying)
        if base.startswith("alltoall"):
            return (takes[0], None) if in_place else _side(sendbuf, size, varying), takes
        own = takes[0][known.rank] if varying and takes[0] else takes[0]
        return (own, None) if in_place else _side(sendbuf), takes  # type: ignore[return-value]
    if base.startswith("neighbor"):
        sources, destinations = comm.inoutedges
        gives = _side(sendbuf) if "gather" in base else _side(sendbuf, len(destinations), varying)
        takes = _side(recvbuf, len(sources), varying)
        # The place of a missing neighbour stays the program's, so these buffers are not watched.
        return (_by_peer(gives[0], destinations, size), None), (_by_peer(takes[0], sources, size), None)
    if base == "reduce_scatter_block":
        data, whole = _side(recvbuf if in_place else sendbuf, size)
        return (data, None if in_place else whole), (data, None)
    if base == "reduce_scatter" and (whole := buffers.read(recvbuf if in_place else sendbuf)):
        # Without counts, mpi4py gathers them, and only the types can differ.
        counts = 1 if get("recvcounts") is None else get("recvcounts")
        shares: Any = _side([None, counts, None, whole.layout.datatype], size, True)[0]
        return (shares, None if in_place else whole), (shares and shares[known.rank], None)
    return _NOTHING, _NOTHING


def _by_peer(share: Any, neighbours: list[int], size: int) -> Share:
    """Where two edges join the same ranks, it is not told which is which."""
    found = [None] * size
    for edge, peer in enumerate(neighbours):
        if share and 0 <= peer < size and neighbours.count(peer) == 1:
            found[peer] = share[edge] if type(share) is tuple else share
    return tuple(found)


def collective(method: Method, known: Known, comm: Any, *arguments: Any, **keywords: Any) -> Any:
    names = (_PICKLE_PARAMETERS if method.pickles else PARAMETERS)[method.base]
    given = dict(zip(names, arguments, strict=False))
    if keywords:
        given.update(keywords)
    root, gives, takes = None, _NOTHING, _NOTHING
    setting = _operation(given.get("op", MPI.SUM), method.pickles) if "op" in names else None
    if known.between_groups:  # each group has its own idea of the root and of the data, and some use no `op`
        setting = None if "root" in names else setting
    else:
        if "root" in names:
            root = given.get("root", 0)
            root = root.__index__() if hasattr(root, "__index__") else None
        if names and not method.pickles:
            gives, takes = _sides(method.base, known, comm, given.get, root == known.rank)
    fields = COLLECTIVE, method.name, known.key, recorder.site(), root, 0, gives[0], takes[0], setting
    call = recorder.call(known, *fields)
    if method.blocks:
        recorder.check_buffers(call, gives[1], takes[1])
        return _block(call, method.run, comm, arguments, keywords)
    if not method.persistent:
        request = method.run(comm, *arguments, **keywords)
    else:
        # Making it is a collective. Its starts need be in no order with any others.
        request = _block(call, method.run, comm, arguments, keywords)
        known = known.stand_in(known.next_key("persistent"))
        call = call._replace(comm=known.key)
    begin(method, known, request, call, gives[1], takes[1])
    return request


def _block(call: Call, run: Any, comm: Any, arguments: Any, keywords: Any) -> Any:
    number, thread = next(recorder.numbers), get_ident()
    if recorder.checking:
        recorder.log.append((BEGUN, number, call, None, False))
        recorder.waiting[thread] = call, (number,), False
    try:
        return run(comm, *arguments, **keywords)
    except BaseException as error:
        if was_refused(error) and recorder.checking:
            recorder.log.append((WITHDRAWN, number))
        raise
    finally:
        recorder.waiting.pop(thread, None)


def make(method: Method, known: Known, comm: Any, *arguments: Any, **keywords: Any) -> Any:
    """Also outside checked tests, so that a communicator is known whenever it was made."""
    name, among, tag = method.name, known, None
    if name == "Create_group":
        group, tag = (*arguments, keywords.get("group"))[0], int((*arguments[1:], keywords.get("tag", 0))[0])
        members = communicators.in_world(group) if isinstance(group, MPI.Group) and group else None
        if not members or known.about.members[known.rank] not in members:
            return method.run(comm, *arguments, **keywords)
        among = known.stand_in(f"{known.key} {members} {tag}", members)
    given = {**dict(zip(MAKERS[name], arguments, strict=False)), **keywords}
    setting = ", ".join(f"{one}={_numbers(one, given)}" for one in MAKERS[name]) or None
    if not recorder.checking:
        made = method.run(comm, *arguments, **keywords)
    else:
        call = recorder.call(
            among, COLLECTIVE, name, among.key, recorder.site(), None, 0, None, None, setting
        )
        if method.blocks:
            made = _block(call, method.run, comm, arguments, keywords)
        else:
            made = method.run(comm, *arguments, **keywords)
            recorder.begin(call, made[1], None, None)
    communicators.note_made(None if name == "Create_intercomm" else known, name, made, tag)
    return made


def _numbers(name: str, given: dict[str, Any]) -> Any:
    """The same for each way to write the same argument."""
    value = given.get(name)
    try:
        if name == "periods" and not hasattr(value, "__len__"):
            value = [bool(value)] * len(given["dims"])
        return [bool(one) if name in ("periods", "remain_dims") else int(one) for one in value]  # type: ignore[union-attr]
    except (TypeError, ValueError, KeyError):
        return None
