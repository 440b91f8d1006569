"""Holds the ranks' collectives on one communicator against each other."""

import collections
import functools

from .calls import Call, Communicator, Data, Share, same_kinds
from .findings import Finding, Row, named

_SYNONYMS = {"barrier": "Barrier", "Clone": "Dup", "Dup_with_info": "Dup", "Idup_with_info": "Idup"}


class Order:
    """Each member's collectives that some other member has not yet begun."""

    def __init__(self, comm: Communicator) -> None:
        self.comm = comm
        self.ahead: dict[int, collections.deque[tuple[int, Call]]] = {
            rank: collections.deque() for rank in comm.members
        }
        self._agreed = 0
        self._last: tuple[Call | None, ...] = ()

    def withdraw(self, rank: int, number: int) -> None:
        if (queue := self.ahead.get(rank)) and queue[-1][0] == number:
            queue.pop()

    def advance(self) -> Finding | None:
        queues = list(self.ahead.values())
        while any(queues):
            calls = tuple([queue[0][1] if queue else None for queue in queues])
            if calls != self._last and (difference := _difference(calls)):
                fault = (
                    f"the ranks differ in {difference} (collective {self._agreed + 1} on {self.comm.name})"
                )
                return Finding(fault, self._rows(following=difference.startswith("which")))
            if not all(queues):
                break
            self._agreed, self._last = self._agreed + 1, calls
            for queue in queues:
                queue.popleft()
        return None

    def _rows(self, following: bool) -> list[Row]:
        """What follows a different collective shows whether it was left out or only comes later."""
        rows: list[Row] = []
        for rank, queue in self.ahead.items():
            rows += [(rank, queue[place][1]) for place in range(min(len(queue), 1 + following))]
        return rows

    def skipped_by(self, ended: dict[int, str]) -> Finding | None:
        """`ended` has words for each rank that will make no more calls."""
        absent = [rank for rank, queue in self.ahead.items() if not queue and rank in ended]
        if not (absent and any(self.ahead.values())):
            return None
        fault = f"{named(absent)} skipped a collective (collective {self._agreed + 1} on {self.comm.name})"
        rows = self._rows(following=False) + [(rank, ended[rank]) for rank in absent]
        return Finding(fault, sorted(rows, key=lambda row: row[0]), after_the_end=True)

    def missing(self, rank: int, number: int) -> list[int]:
        """The members that have not begun this collective of the rank's."""
        place = next((place for place, one in enumerate(self.ahead[rank]) if one[0] == number), -1)
        return [member for member, queue in self.ahead.items() if len(queue) <= place]


@functools.lru_cache(1024)
def _difference(calls: tuple[Call | None, ...]) -> str | None:
    begun = {place: call for place, call in enumerate(calls) if call}
    if len({_SYNONYMS.get(call.name, call.name) for call in begun.values()}) > 1:
        return "which collective they call, or in the order of their collectives"
    if len({call.peer for call in begun.values()} - {None}) > 1:
        return "the root"
    if len(settings := {call.setting for call in begun.values() if call.setting}) > 1:
        return "the reduction" if settings.pop().startswith("op=") else "the shape of the new communicator"
    # Among ranks that give or take the same to all, one can stand for the rest.
    by_peer = any(type(share) is tuple for call in begun.values() for share in (call.gives, call.takes))
    places = begun if by_peer else {place: call for call, place in {c: p for p, c in begun.items()}.items()}
    flows = [
        (given, taken)
        for giver, giving in places.items()
        for taker, taking in places.items()
        if (given := _for(giving.gives, taker)) and (taken := _for(taking.takes, giver))
    ]
    if not all(same_kinds(given, taken) for given, taken in flows):
        return "the dtype"
    return "the count" if any(given.size != taken.size for given, taken in flows) else None


def _for(share: Share, peer: int) -> Data | None:
    return share if share is None or isinstance(share, Data) else share[peer]
