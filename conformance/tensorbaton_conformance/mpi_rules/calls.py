"""What ranks tell the judge. It is plain data, so the judge needs no MPI."""

from typing import Any, NamedTuple

# MPI's own values for these differ between libraries.
ANY = -1

# Kinds of call.
SEND, RECEIVE, PROBE, COLLECTIVE, WAIT = range(5)

# Events are tuples that start with one of these. An operation's number is unique on its rank.
BEGUN = 0  # number, call, and for a send a digest of its data and whether it may outlive the test
RECEIVED = 1  # number, source, tag, bytes (None if truncated), digest, and the call if it is known better now
WITHDRAWN = 2  # number: the call was refused or cancelled
FAULT = 3  # what is wrong, and the calls that show it
Event = tuple[Any, ...]

KINDS_COMPARED = 64
PICKLE = "pickle"

Site = tuple[str, int, str, int]
"""The file and line of a call, and those in the test that led to it, if they are others."""


class Data(NamedTuple):
    """What one rank gives to another, or has room for."""

    kinds: tuple[str, ...]
    """The basic types that repeat in it, such as `f8`. Empty for raw bytes, which go with anything."""
    size: int | None
    """In bytes."""
    label: str


Share = Data | tuple[Data | None, ...] | None
"""The same for every peer, or one for each. `None` is nothing, or nothing known."""


class Call(NamedTuple):
    kind: int
    name: str
    comm: str
    site: Site
    peer: int | None = None
    """The destination, source or root, as the communicator numbers it."""
    tag: int = ANY
    gives: Share = None
    takes: Share = None
    setting: str | None = None
    """The reduction, or another argument of a collective on which all ranks must agree."""


class Communicator(NamedTuple):
    """As one rank sees it. Ranks are numbered as in COMM_WORLD."""

    key: str
    """The same on all its ranks."""
    name: str
    members: tuple[int, ...]
    """Those that take part in its collectives."""
    peers: tuple[int, ...]
    """Those that a destination or source can name."""


Wait = tuple[Call, tuple[int, ...], bool]
"""A call that has not returned, the operations that it waits for, and whether one of them is enough."""


class Batch(NamedTuple):
    communicators: list[Communicator]
    events: list[Event]
    waits: list[Wait] | None
    """What the rank's threads have been in since the last batch. `None` if any thread can still act."""
    finished: bool
    upcoming: Call | None = None
    """A call that it is about to make, in case that ends the process."""


def same_kinds(given: Data, taken: Data) -> bool:
    """Whether the types agree for as far as the given data reach."""
    if given.kinds == taken.kinds or not (given.kinds and taken.kinds) or given.size == 0:
        return True
    if (PICKLE,) in (given.kinds, taken.kinds):
        return all(kind == PICKLE or kind[1:] == "1" for kind in given.kinds + taken.kinds)
    left = given.size or 0
    for index in range(KINDS_COMPARED):
        one, other = given.kinds[index % len(given.kinds)], taken.kinds[index % len(taken.kinds)]
        if one != other and not (one[1:] == other[1:] == "1" and "S1" in (one, other)):  # a char is any byte
            return False
        if (left := left - int(one[1:])) <= 0:
            break
    return True
