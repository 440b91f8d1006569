"""Hears every rank's calls during one test, and finds the first broken rule."""

from collections.abc import Iterable
from dataclasses import replace

from .calls import (
    ANY,
    BEGUN,
    COLLECTIVE,
    PROBE,
    RECEIVE,
    RECEIVED,
    SEND,
    WAIT,
    WITHDRAWN,
    Batch,
    Call,
    Communicator,
    Event,
    Wait,
)
from .collectives import Order
from .findings import Finding, Row, named
from .messages import Forecast, Mailbox, Posted, Sent, covers, is_too_large

# Of 0.1 s each. The calls alone show a deadlock; waiting so long as well allows for messages from native code.
_STILL_BEATS = 6
_RECENT_OPERATIONS = 1 << 16

_Need = tuple[Call, list[int], bool]
"""An operation that cannot complete yet, the ranks that can change that, and whether one of them is enough."""


class _Rank:
    def __init__(self) -> None:
        self.communicators: dict[str, Communicator] = {}
        self.operations: dict[int, Call] = {}
        self.waits: list[Wait] | None = None
        self.upcoming: list[Call] = []
        self.still = 0
        self.finished = False
        self.ending = "has finished the test"


class Judge:
    def __init__(self, size: int) -> None:
        self.finding: Finding | None = None
        self._ranks = [_Rank() for _ in range(size)]
        self._orders: dict[str, Order] = {}
        self._boxes: dict[tuple[str, int], Mailbox] = {}
        self._changed: dict[Order | Mailbox, None] = {}
        self._excused: set[tuple[int, int]] = set()
        self._suspects: dict[int, list[Sent]] = {}

    def text(self) -> str:
        assert self.finding
        return self.finding.text(
            {key: one for rank in self._ranks for key, one in rank.communicators.items()}
        )

    def has_finished(self, rank: int) -> bool:
        return self._ranks[rank].finished

    def explain_ending(self, rank: int, words: str) -> None:
        """For one that did not simply finish, such as "has failed"."""
        self._ranks[rank].ending = words

    def hear(self, rank: int, batch: Batch) -> None:
        if self.finding and not self.finding.after_the_end:
            self._add_latecomer(rank, batch)
            return
        state = self._ranks[rank]
        state.communicators.update((comm.key, comm) for comm in batch.communicators)
        found = [finding for event in batch.events if (finding := self._take(rank, state, event))]
        if len(state.operations) > 2 * _RECENT_OPERATIONS:
            state.operations = dict(list(state.operations.items())[-_RECENT_OPERATIONS:])
        if any(event[0] == BEGUN for event in batch.events):
            state.upcoming.clear()
        if batch.upcoming and batch.upcoming.kind in (SEND, RECEIVE, COLLECTIVE):
            state.upcoming.append(batch.upcoming)
        unchanged = batch.waits is not None and batch.waits == state.waits and not batch.events
        state.still = state.still + 1 if unchanged else 0
        state.waits, state.finished = batch.waits, batch.finished
        changed, self._changed = self._changed, {}
        found += filter(None, (one.advance() if isinstance(one, Order) else one.pair() for one in changed))
        # A rank's own failure may have come of a mismatch, which is heard of a little later.
        first = next((one for one in found if not one.after_the_end), None)
        if not first and state.waits and state.still >= _STILL_BEATS:
            first = self._too_large_for(rank)
        self.finding = first or self._skipped() or self._deadlock() or self.finding or next(iter(found), None)

    def _add_latecomer(self, rank: int, batch: Batch) -> None:
        """Two ranks are enough to show that a collective differs, but the report should have every rank's call."""
        for _, number, call, *_ in (event for event in batch.events if event[0] == BEGUN):
            order = self._orders.get(call.comm) if call.kind == COLLECTIVE else None
            if order and not order.ahead[rank] and order.advance() == self.finding:
                order.ahead[rank].append((number, call))
                self.finding = order.advance()

    def explain_death(self) -> None:
        """Looks for a mismatch among the calls that were under way when a rank died."""
        for rank, state in enumerate(self._ranks):
            for number, call in enumerate(state.upcoming):
                self._take(rank, state, (BEGUN, -2 - number, call, None, False))
        found = [one.advance() for one in self._orders.values()]
        found += [box.mismatch(*pair) for box in self._boxes.values() for pair in box.forecast().pairs]
        self.finding = next(filter(None, found), self.finding)

    def _take(self, rank: int, state: _Rank, event: Event) -> Finding | None:
        kind, number = event[0], event[1]
        place: Order | Mailbox | None
        if kind == BEGUN:
            call = state.operations[number] = event[2]
            place = self._place(rank, call)
            if isinstance(place, Order):
                place.ahead[rank].append((number, call))
            elif call.kind == SEND:
                place.add(Sent(rank, number, call, event[3], event[4]))
            else:
                place.posted[number] = Posted(call, (self._peer(rank, call.comm, call.peer), call.tag))
        elif kind == RECEIVED:
            state.operations.pop(number, None)
            source, tag, size, digest, call = event[2:]
            place = self._place(rank, call) if call.comm in state.communicators else None
            if not (isinstance(place, Mailbox) and number in place.posted):  # an earlier test's
                return None
            place.posted[number] = Posted(
                call, (self._peer(rank, call.comm, source), tag), True, size, digest
            )
        elif kind == WITHDRAWN:
            if not (call := state.operations.pop(number, None)):
                return None
            (place := self._place(rank, call)).withdraw(rank, number)
        else:
            calls = [call for call in event[2] if call.kind == WAIT or call.comm in state.communicators]
            return Finding(event[1], [(rank, call) for call in calls], after_the_end=state.finished)
        self._changed[place] = None
        return None

    def _peer(self, rank: int, key: str, peer: int | None) -> int:
        peers = self._ranks[rank].communicators[key].peers
        return peers[peer] if peer is not None and 0 <= peer < len(peers) else ANY

    def _place(self, rank: int, call: Call) -> Order | Mailbox:
        key = call.comm
        if call.kind == COLLECTIVE:
            return self._orders.get(key) or self._orders.setdefault(
                key, Order(self._ranks[rank].communicators[key])
            )
        receiver = self._peer(rank, key, call.peer) if call.kind == SEND else rank
        return self._boxes.get((key, receiver)) or self._boxes.setdefault((key, receiver), Mailbox(receiver))

    def _too_large_for(self, rank: int) -> Finding | None:
        """Open MPI's `Waitall` may never return after a message that does not fit."""
        boxes = (box for box in self._boxes.values() if box.rank == rank)
        pairs = ((box, pair) for box in boxes for pair in box.forecast().pairs)
        finding = next((box.mismatch(*pair) for box, pair in pairs if is_too_large(*pair)), None)
        return finding and replace(finding, stuck=True)

    def _ended(self) -> dict[int, str]:
        """Those that will make no more calls."""
        return {rank: one.ending for rank, one in enumerate(self._ranks) if one.finished and one.waits == []}

    def _skipped(self) -> Finding | None:
        if not (ended := self._ended()):
            return None
        finding = next(filter(None, (order.skipped_by(ended) for order in self._orders.values())), None)
        return finding and replace(finding, stuck=self._deadlock() is not None)

    def _deadlock(self) -> Finding | None:
        """Strikes out each rank that those which can act could free. Whoever remains waits for good."""
        forecasts: dict[Mailbox, Forecast] = {}
        stuck = {
            rank: [self._needs(rank, wait, forecasts) for wait in state.waits]
            for rank, state in enumerate(self._ranks)
            if state.waits and state.still >= _STILL_BEATS
        }
        if not stuck:
            return None
        ended = self._ended()

        def can_be_freed(needs: list[_Need]) -> bool:
            # Of several requests, any may be the one that it really waits for: the rest may be complete unseen.
            able = ([rank not in stuck and rank not in ended for rank in ranks] for _, ranks, _ in needs)
            return not needs or any(
                (any if need[2] else all)(one) for need, one in zip(needs, able, strict=True)
            )

        while freed := [rank for rank, threads in stuck.items() if any(map(can_be_freed, threads))]:
            for rank in freed:
                del stuck[rank]
        if not stuck:
            return None
        rows: list[Row] = []
        awaited: set[int] = set()
        for rank, threads in stuck.items():
            for (call, _, _), needs in zip(self._ranks[rank].waits or (), threads, strict=True):
                shown = [need[0] for need in needs]
                rows += [(rank, one) for one in dict.fromkeys([call, *shown] if call.kind == WAIT else shown)]
                awaited.update(other for _, ranks, _ in needs for other in ranks)
        gone = sorted(awaited & ended.keys())
        rows += [(rank, ended[rank]) for rank in gone]
        for box in self._boxes.values():  # a wrong tag or peer shows in these
            if box.rank in stuck or box.rank in gone:
                listed = {call for _, call in rows}
                for sent in [one for one in box.forecast().unwanted.values() if one.call not in listed][:1]:
                    rows += [(sent.rank, "sent this, which no receive matches:"), (sent.rank, sent.call)]
        fault = f"deadlock: {named(stuck)} wait{'s' * (len(stuck) == 1)} for "
        if gone:
            fault += f"{named(gone)}, which {'have' if len(gone) > 1 else 'has'} finished"
        else:
            fault += "each other in a circle" if len(stuck) > 1 else "itself"
        return Finding(fault, sorted(rows, key=lambda row: row[0]), after_the_end=bool(gone), stuck=True)

    def _needs(self, rank: int, wait: Wait, forecasts: dict[Mailbox, Forecast]) -> list[_Need]:
        """Empty if the call can return as things stand, or if that cannot be told."""
        blocked, numbers, one_is_enough = wait
        state, needs = self._ranks[rank], []
        for number in numbers if blocked.kind != PROBE else [-1]:
            if (call := blocked if blocked.kind == PROBE else state.operations.get(number)) is None:
                return []
            place = self._place(rank, call)
            if isinstance(place, Order):
                ranks = place.missing(rank, number)
            else:
                forecast = forecasts.get(place) or forecasts.setdefault(place, place.forecast())
                ranks = [] if forecast.unsure else self._partners(rank, number, call, forecast)
            if ranks:
                needs.append((call, ranks, call.kind != COLLECTIVE))
            elif one_is_enough:
                return []
        return needs

    def _partners(self, rank: int, number: int, call: Call, forecast: Forecast) -> list[int]:
        """The ranks of which one has yet to act, if any."""
        peer = self._peer(rank, call.comm, call.peer)
        if call.kind == SEND:
            unwanted = (rank, number) in forecast.unwanted
            return [peer] if unwanted and "bsend" not in call.name.lower() else []
        if call.kind == PROBE:
            served = any(
                covers((peer, call.tag), (sent.rank, sent.call.tag)) for sent in forecast.unwanted.values()
            )
        else:
            served = number not in forecast.unserved
        return (
            []
            if served
            else [peer]
            if peer != ANY
            else list(self._ranks[rank].communicators[call.comm].peers)
        )

    def excuse(self, rank: int, numbers: Iterable[int]) -> None:
        """These operations may outlive the test."""
        self._excused.update((rank, number) for number in numbers)

    def suspects(self, rank: int) -> list[tuple[str, int, int]]:
        """Once all have finished: the communicator, source and tag of messages that this rank seems to have left."""
        boxes = [box for box in self._boxes.values() if box.rank == rank]
        self.finding = self.finding or next(filter(None, map(Mailbox.altered, boxes)), None)
        unwanted = (sent for box in boxes for sent in box.forecast().unwanted.values())
        left = (
            one for one in unwanted if not one.may_outlive and (one.rank, one.number) not in self._excused
        )
        by_envelope = {(one.call.comm, one.rank, one.call.tag): one for one in left}
        self._suspects[rank] = list(by_envelope.values())
        return [(key, self._number_of(source, key, rank), tag) for key, source, tag in by_envelope]

    def _number_of(self, source: int, key: str, receiver: int) -> int:
        """As the receiver numbers it. It may never have used the communicator."""
        comm = self._ranks[receiver].communicators.get(key) or self._ranks[source].communicators[key]
        return comm.peers.index(source) if source in comm.peers else ANY

    def confirm(self, rank: int, place: int) -> None:
        """The rank has found this one of its suspects."""
        sent = self._suspects[rank][place]
        rows: list[Row] = [(sent.rank, sent.call), (rank, f"{self._ranks[rank].ending} without receiving it")]
        self.finding = self.finding or Finding("a message was never received", rows, after_the_end=True)
