"""Pairs the sends to one rank on one communicator with that rank's receives, as MPI does."""

import collections
from dataclasses import dataclass

from .calls import ANY, Call, Data, same_kinds
from .findings import Finding, Row

_SLOW_BYTES = 1 << 20  # a larger message, or a pickle, may take long to receive

Envelope = tuple[int, int]
"""A source, as COMM_WORLD numbers it, and a tag."""


@dataclass(slots=True)
class Sent:
    rank: int
    number: int
    call: Call
    digest: int | None
    may_outlive: bool


@dataclass(slots=True)
class Posted:
    """A receive. Once it is complete, its envelope is the message's."""

    call: Call
    envelope: Envelope
    complete: bool = False
    size: int | None = None
    digest: int | None = None


@dataclass(frozen=True)
class Forecast:
    unserved: set[int]
    """The numbers of the receives for which there is no message."""
    unwanted: dict[tuple[int, int], Sent]
    """By sender and number, the messages for which there is no receive."""
    pairs: list[tuple[Sent, Posted]]
    """Those that are beyond doubt."""
    unsure: bool
    """A wildcard had a choice, and after another choice a long wait might only be a slow message."""


def covers(pattern: Envelope, envelope: Envelope) -> bool:
    return pattern[0] in (ANY, envelope[0]) and pattern[1] in (ANY, envelope[1])


def is_too_large(sent: Sent, posted: Posted) -> bool:
    given, room = sent.call.gives, posted.call.takes
    if not (isinstance(given, Data) and isinstance(room, Data)):
        return False
    return room.size is not None and (given.size or 0) > room.size


class Mailbox:
    """Messages with one envelope arrive in order, and each goes to the earliest receive that covers it."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.sent: dict[Envelope, collections.deque[Sent]] = {}
        self.posted: dict[int, Posted] = {}
        """By number, in order. Like `sent`, it has only those that are not yet paired."""
        self._altered: Finding | None = None

    def add(self, sent: Sent) -> None:
        self.sent.setdefault((sent.rank, sent.call.tag), collections.deque()).append(sent)

    def withdraw(self, rank: int, number: int) -> None:
        for envelope, queue in list(self.sent.items()):
            if envelope[0] == rank:
                self.sent[envelope] = collections.deque(one for one in queue if one.number != number)
                if not self.sent[envelope]:
                    del self.sent[envelope]
        if rank == self.rank:
            self.posted.pop(number, None)

    def pair(self) -> Finding | None:
        open_patterns: set[Envelope] = set()
        for number, posted in list(self.posted.items()):
            source, tag = envelope = posted.envelope
            if not posted.complete:
                open_patterns.add(envelope)
            # Which message it got is not known before earlier receives that may have got one like it are complete.
            elif envelope in self.sent and open_patterns.isdisjoint(
                (envelope, (ANY, tag), (source, ANY), (ANY, ANY))
            ):
                sent = self.sent[envelope].popleft()
                if not self.sent[envelope]:
                    del self.sent[envelope]
                del self.posted[number]
                if finding := self.mismatch(sent, posted):
                    return finding
        return None

    def mismatch(self, sent: Sent, posted: Posted) -> Finding | None:
        given, taken = sent.call.gives, posted.call.takes
        if not (isinstance(given, Data) and isinstance(taken, Data)):
            return None
        if posted.size is not None and given.size not in (None, posted.size):
            return None  # it was another message, which native code sent
        rows: list[Row] = [(sent.rank, sent.call), (self.rank, posted.call)]
        if not same_kinds(given, taken):
            return Finding("a send and its receive differ in dtype", rows)
        truncated = posted.complete and posted.size is None
        if truncated or is_too_large(sent, posted):
            return Finding(
                "a send and its receive differ in count: the message is larger than the room for it", rows
            )
        if not self._altered and None not in (sent.digest, posted.digest) and sent.digest != posted.digest:
            fault = (
                "a buffer changed while it was in flight: after its receive, it did not hold what was sent"
            )
            self._altered = Finding(fault, rows)
        return None

    def altered(self) -> Finding | None:
        """At the end. If anything is left unpaired, the pairs may be wrong."""
        return None if self.sent or self.posted else self._altered

    def forecast(self) -> Forecast:
        left = {envelope: collections.deque(queue) for envelope, queue in self.sent.items()}
        unserved, pairs, guessed = set(), [], False
        for number, posted in self.posted.items():
            exact = [posted.envelope] if ANY not in posted.envelope else list(left)
            fitting = [one for one in exact if left.get(one) and covers(posted.envelope, one)]
            guessed = guessed or len(fitting) > 1
            if fitting:
                sent = min(
                    (left[one] for one in fitting), key=lambda one: (one[0].rank, one[0].number)
                ).popleft()
                pairs += [] if guessed else [(sent, posted)]
            elif not posted.complete:
                unserved.add(number)
        unsure = guessed and any(_is_slow(sent) for queue in self.sent.values() for sent in queue)
        return Forecast(
            unserved,
            {(sent.rank, sent.number): sent for queue in left.values() for sent in queue},
            pairs,
            unsure,
        )


def _is_slow(sent: Sent) -> bool:
    data = sent.call.gives
    return not isinstance(data, Data) or data.size is None or data.size > _SLOW_BYTES
