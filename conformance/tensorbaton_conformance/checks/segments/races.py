"""Under `notify_ack` each message is used exactly once and whole, however the ranks are scheduled."""

import random
import time
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from ...trial.peer import Peer
from .. import NotOffered, Parties, Race, Trial, check, expect_close, expect_equal, search
from ._exchange import A_WHILE, Exchange, parameters_of
from ._programs import draw, draw_long, draw_unsynchronised
from ._sharing import draw_sharing


@check("segments.rounds-in-step", "safety", ranks=(2, 3, 4))
def rounds_in_step(trial: Trial, peer: Peer) -> None:
    """With no barrier between rounds and pauses at random, each round sees that round's arrays only."""
    rng = np.random.default_rng([trial.seed, peer.rank])
    with Exchange(trial, peer) as exchange:
        for turn in trial.rounds(280 if peer.size == 2 else 40, 3000):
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


def _race(trial: Trial, strict: bool, programs: int) -> None:
    drawn = partial(draw, trial, Parties(trial, on_processes=True), strict=strict)
    search(trial, drawn, programs=programs, steps=3_000 * programs, unsteered=0)


@check("segments.races-lose-nothing", "safety", needs=["join"])
def races_lose_nothing(trial: Trial) -> None:
    """Wherever ranks are held up as they join, make rounds, meet and close, results are right and nobody is stuck.

    Under `peer_loss` a rank may be killed at any step.
    """
    _race(trial, strict=False, programs=40)


@check("segments.ranks-in-threads-lose-nothing", "safety", needs=["join", "ranks_in_threads"])
def ranks_in_threads_lose_nothing(trial: Trial) -> None:
    """Wherever ranks that are threads of one process interrupt each other, results are right and nobody is stuck."""
    parties = Parties(trial, on_processes=False)

    def drawn(rng: random.Random) -> Race:
        if trial.claims("unsynchronised") and rng.random() < 0.2:
            return draw_unsynchronised(trial, parties, rng)
        return draw(trial, parties, rng, strict=False)

    search(trial, drawn, programs=80, steps=1_000_000, unsteered=60)


@check("segments.threads-share-a-segment", "safety", needs=["join", "threads"])
def threads_share_a_segment(trial: Trial) -> None:
    """Whatever a rank's threads store, push and reduce at once, each message is used once and whole."""
    drawn = partial(draw_sharing, trial, Parties(trial, on_processes=True))
    search(trial, drawn, programs=24, steps=200_000, unsteered=0)


@check("segments.long-messages-race", "safety", needs=["join"])
def long_messages_race(trial: Trial) -> None:
    """Wherever a rank is held up inside a message of a million elements, the other does not write over it."""
    drawn = partial(draw_long, trial, Parties(trial, on_processes=True))
    search(trial, drawn, programs=4, steps=40_000, unsteered=0)


@check("segments.unsynchronised-races-lose-nothing", "safety", needs=["join", "unsynchronised"])
def unsynchronised_races_lose_nothing(trial: Trial) -> None:
    """Under `none`, wherever a reduce and a push interrupt each other, no message is torn, reused or left unread."""
    drawn = partial(draw_unsynchronised, trial, Parties(trial, on_processes=True))
    search(trial, drawn, programs=12, steps=120_000, unsteered=0)


@check("segments.races-match-the-manual", "behaviour", needs=["join"])
def races_match_the_manual(trial: Trial) -> None:
    """In such a race `notify` stays in step, a barrier delivers what was pushed, and a rank may leave at once."""
    _race(trial, strict=True, programs=16)


@check("segments.long-use-changes-nothing", "safety", ranks=(2,), deadline=240)
def long_use_changes_nothing(trial: Trial, peer: Peer) -> None:
    """Rounds stay in step as their number passes powers of two up to 65,536, though a rank is slow just there."""
    sleep = time.sleep
    with Exchange(trial, peer, 2) as exchange, patch("time.sleep", lambda seconds: sleep(min(seconds, 1e-5))):
        segment, wanted = exchange.segment, np.zeros(2, np.float32)
        late = {
            256: 0,
            1024: 1,
            32_768: 1,
            65_536: 0,
            131_072: 1,
        }  # the other must not be, or that would hide it
        for turn in trial.rounds(65_600, 140_000):
            is_late = peer.rank == late.get((turn + 4) // 8 * 8)
            wanted[:] = turn, -turn
            sleep(0.01) if is_late else None
            segment.store(wanted + (1 - 2 * peer.rank))
            segment.push()
            sleep(0.01) if is_late else None
            if (data := segment.reduce()[2]) is None or data[0] != turn or data[1] != -turn:
                expect_equal(data, wanted, f"the result of round {turn}")


@check("segments.failed-calls-change-nothing", "safety", ranks=(2, 3))
def failed_calls_change_nothing(trial: Trial, peer: Peer) -> None:
    """Whatever the weights and ranges, a store or reduce that is refused or times out leaves its round as it was."""
    with Exchange(trial, peer, 12) as exchange:
        segment = exchange.segment
        store, reduce = (parameters_of(method) for method in (segment.store, segment.reduce))
        weighs, hurries = "weight" in store and trial.claims("weighted_mean"), trial.claims("timeout")

        def arguments(offset: int, weight: float) -> dict[str, Any]:
            return ({"weight": weight} if weighs else {}) | (
                {"offset": offset} if trial.claims("partial") else {}
            )

        def fails(method: Any, *given: Any, **options: Any) -> None:
            try:
                method(*given, **options)
            except Exception:
                return
            raise NotOffered("a call that has to fail here did not, which is for other checks to judge")

        for turn in trial.rounds(16, 200):
            rng = np.random.default_rng([trial.seed, turn])  # the same on all ranks
            offset, count = rng.integers((0, 1), (6, 7)).tolist() if trial.claims("partial") else (0, 12)
            weights = rng.choice([1.0, 0.5, 3.0], peer.size) if weighs else np.ones(peer.size)
            arrays, junk, odd = (
                rng.random((peer.size, count), np.float32),
                np.full(12, 9, np.float32),
                arguments(0, 9.0),
            )
            segment.store(arrays[peer.rank], **arguments(offset, float(weights[peer.rank])))
            if rng.random() < 0.5:
                fails(segment.store, np.tile(junk, 2), **odd)
            if hurries and "timeout" in reduce and rng.random() < 0.5:
                fails(segment.reduce, timeout=0)
            peer.meet()
            segment.push()
            if hurries and "timeout" in store and rng.random() < 0.7:
                fails(segment.store, junk, timeout=0, **odd)
            peer.meet()
            if "out" in reduce and trial.claims("validation") and rng.random() < 0.5:
                fails(segment.reduce, out=np.zeros(count + 1, np.float32))
            _, at, data = exchange.reduce(turn)
            expect_equal(at, offset, f"the offset in round {turn}")
            expect_close(
                data, np.average(arrays, 0, weights), f"the average in round {turn}, after calls that failed"
            )
            peer.meet()


@check("segments.long-messages-in-step", "safety", ranks=(3,))
def long_messages_in_step(trial: Trial, peer: Peer) -> None:
    """Messages that take long to write and read are not torn when all ranks push at once, round after round."""
    with Exchange(trial, peer, 1_500_007) as exchange:
        for turn in trial.rounds(8, 200):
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


@check("segments.waiting-call-lets-threads-in", "safety", needs=["threads"], ranks=(2,))
def waiting_call_lets_threads_in(trial: Trial, peer: Peer) -> None:
    """While one thread waits in `store` or `exchange`, another can make the reduce on which that wait depends."""
    with Exchange(trial, peer) as exchange:
        for name in ("store", *["exchange"] * trial.claims("exchange")):
            exchange.send(0)
            if peer.rank == 0:
                (call := trial.start(name, getattr(exchange.segment, name), exchange.message(1))).settle()
                peer.announce(f"waiting in {name}")
                exchange.receive(0)
                result = call.result(f"{name} to return, as rank 1 has used the last message")
            else:
                peer.wait_for(f"waiting in {name}")
                exchange.send(1)
                exchange.reduce(0)
            if peer.rank == 0 and name == "exchange":
                exchange.verify(result, 1)
            else:
                exchange.push(1)
                exchange.receive(1)
