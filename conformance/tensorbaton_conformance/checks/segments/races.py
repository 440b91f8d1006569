"""Under `notify_ack` each message is used exactly once and whole, however the ranks are scheduled."""

import time

import numpy as np

from ...trial.peer import Peer
from .. import Trial, check
from ._exchange import A_WHILE, Exchange, agreed_rounds, dawdling


@check("segments.rounds-in-step", "safety", ranks=(2, 3, 4))
def rounds_in_step(trial: Trial, peer: Peer) -> None:
    """With no barrier between rounds and pauses at random, each round sees that round's arrays only."""
    rng = np.random.default_rng([trial.seed, peer.rank])
    with Exchange(trial, peer) as exchange:
        for turn in agreed_rounds(trial, peer, 280 if peer.size == 2 else 40, 3000, seconds=1, batch=20):
            for step in (exchange.store, exchange.push, exchange.receive):
                if rng.random() < 0.1:
                    time.sleep(rng.random() * 0.003)
                step(turn)


@check("segments.slow-reader", "safety", ranks=(2, 3))
def slow_reader(trial: Trial, peer: Peer) -> None:
    """A sender does not replace a message until every receiver has used it."""
    with Exchange(trial, peer) as exchange:
        for slow in range(peer.size):
            turn, fast = 2 * slow, (slow + 1) % peer.size
            exchange.send(turn)
            if peer.rank == slow:
                peer.happens(f"rank {fast} sent {turn + 1}", within=A_WHILE)
            exchange.receive(turn)
            exchange.send(turn + 1)
            peer.announce(f"rank {peer.rank} sent {turn + 1}")
            exchange.receive(turn + 1)


@check("segments.slow-sender", "safety", ranks=(3,))
def slow_sender(trial: Trial, peer: Peer) -> None:
    """`reduce` waits for a new message from every sender, and does not make do with an old one."""
    with Exchange(trial, peer) as exchange:
        for turn in range(peer.size):
            if peer.rank == turn:
                peer.happens(f"reduced {turn}", within=A_WHILE)
            exchange.round(turn)
            peer.announce(f"reduced {turn}")


@check("segments.whole-messages", "safety", ranks=(2, 3))
def whole_messages(trial: Trial, peer: Peer) -> None:
    """A message is announced only once it is written, and acknowledged only once it is read."""
    with Exchange(trial, peer, 1000) as exchange:
        for stretch in agreed_rounds(trial, peer, 4, 100, seconds=1, batch=2):
            turns = range(3 * stretch, 3 * stretch + 3)
            messages, results = [exchange.message(turn) for turn in turns], []
            # Nothing comes between the calls, so that the others are as quick as can be.
            with (
                peer.expecting("rounds to go on while one rank dawdles"),
                dawdling(trial, peer.rank == stretch % peer.size),
            ):
                for message in messages:
                    exchange.segment.store(message)
                    exchange.segment.push()
                    count, offset, data = exchange.segment.reduce()
                    results.append((count, offset, np.array(data)))
            for turn, result in zip(turns, results, strict=True):
                exchange.verify(result, turn)


@check("segments.long-messages-in-step", "safety", ranks=(3,))
def long_messages_in_step(trial: Trial, peer: Peer) -> None:
    """Messages that take long to write and read are not torn when all ranks push at once, round after round."""
    with Exchange(trial, peer, 1_500_007) as exchange:
        for turn in agreed_rounds(trial, peer, 8, 200, seconds=1):
            exchange.round(turn)


@check("segments.several-at-once", "safety", ranks=(3,))
def several_at_once(trial: Trial, peer: Peer) -> None:
    """Segments of one group do not share data or acknowledgements, whatever their numbers."""
    exchanges = [
        Exchange(trial, peer, size, number) for number, size in ((99, 300), (355, 300), (0, 300), (7, 11))
    ]
    for turn in range(4):
        for exchange in exchanges:
            exchange.store(turn)
        for exchange in exchanges:
            exchange.push(turn)
        for exchange in exchanges[:: 1 if turn % 2 else -1]:
            exchange.receive(turn)
    exchanges[0].close()
    for exchange in exchanges[1:]:
        exchange.round(4)
        exchange.close()


@check("segments.reduce-in-any-order", "safety", needs=["unsynchronised"], ranks=(2, 4))
def reduce_in_any_order(trial: Trial, peer: Peer) -> None:
    """`reduce` waits for the others' pushes, never for their reduces."""
    # Long enough for an implementation to share out the arithmetic among the ranks.
    first, second = (Exchange(trial, peer, 1_100_003, number) for number in (1, 2))
    with first, second:
        first.send(0)
        second.send(0)
        for exchange in (first, second) if peer.rank % 2 else (second, first):
            exchange.receive(0)
        first.send(1)
        if peer.rank == 0:
            first.receive(1)
        with peer.expecting("rank 0 to reduce before the others, which have pushed"):
            getattr(peer.group, "barrier", peer.meet)()
        if peer.rank != 0:
            first.receive(1)
