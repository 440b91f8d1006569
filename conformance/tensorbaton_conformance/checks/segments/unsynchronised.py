"""`sync="none"` and `sync="notify"`, where a sender may replace a message at any time."""

import time
from typing import Any

from ...models.segments import edges_from, edges_of
from ...trial.peer import Peer
from .. import Deadline, Trial, check, expect_equal
from ._exchange import A_WHILE, Exchange, Versions, unpacked

_NEEDS = ["unsynchronised"]


@check("segments.none-never-waits", "behaviour", needs=_NEEDS, basic=True, ranks=(2,))
def none_never_waits(trial: Trial, peer: Peer) -> None:
    """Under `none`, a reduce with nothing to use returns at once with count 0 and one's own store."""
    versions = Versions(trial, peer, 50, sync="none")
    with versions.exchange:
        versions.store()
        with peer.expecting("reduce to return although nobody has pushed"):
            expect_equal(versions.reduce(), 0, "the count when nobody has pushed")
        peer.meet()


@check("segments.used-once", "safety", needs=_NEEDS, ranks=(3,))
def used_once(trial: Trial, peer: Peer) -> None:
    """Under `none`, a message is used once, and an average divides by what has arrived."""
    versions = Versions(trial, peer, 50, sync="none")
    with versions.exchange:
        versions.store()
        for sender in [*range(peer.size), 0]:
            if peer.rank == sender:
                versions.send()
            version = peer.gather(versions.stored)[sender]
            if peer.rank != sender:
                versions.reduce_until({sender: version})
            for _ in range(2):
                expect_equal(versions.reduce(), 0, "the count when every message has been used")
            peer.meet()


@check("segments.reduces-what-arrived", "behaviour", needs=[*_NEEDS, "reductions"], ranks=(4,))
def reduces_what_arrived(trial: Trial, peer: Peer) -> None:
    """Under `none`, `avg_received` and `sum_received` cover the messages that have come, and no others."""
    for number, reduction in enumerate(["avg_received", "sum_received"]):
        with Exchange(trial, peer, number=number, reduce=reduction, sync="none") as exchange:
            for turn, sender in enumerate([1, 3, 1]):
                exchange.store(turn)
                if peer.rank == sender:
                    exchange.push(turn)
                else:
                    exchange.edges = edges_from(
                        [range(peer.size) if rank == sender else [] for rank in range(peer.size)]
                    )
                    exchange.verify(_first_arrival(trial, exchange), turn)
                exchange.edges = edges_of("self", peer.size)
                exchange.receive(turn)
                peer.meet()


def _first_arrival(trial: Trial, exchange: Exchange) -> Any:
    deadline = Deadline(trial.patience / 2)
    while not unpacked(result := exchange.segment.reduce())[0] and not deadline.expired():
        time.sleep(0.002)
    return result


@check("segments.push-is-one-sided", "behaviour", needs=_NEEDS, ranks=(2,))
def push_is_one_sided(trial: Trial, peer: Peer) -> None:
    """Under `none`, pushes do not wait for a busy receiver, and the last arrives while the sender is busy."""
    versions = Versions(trial, peer, 300_000, sync="none")
    with versions.exchange:
        if peer.rank == 0:
            with peer.expecting("five pushes to return while the receiver does something else"):
                for _ in range(5):
                    versions.send()
            peer.announce("pushed")
            peer.wait_for("arrived")
        else:
            versions.store()
            peer.wait_for("pushed")
            versions.reduce_until({0: 5})
            peer.announce("arrived")


@check("segments.notify-waits-for-all", "behaviour", needs=_NEEDS, ranks=(3,))
def notify_waits_for_all(trial: Trial, peer: Peer) -> None:
    """Under `notify`, a reduce waits for a new message from every sender."""
    with Exchange(trial, peer, sync="notify") as exchange:
        for turn in range(peer.size):
            if peer.rank == turn:
                peer.happens(f"reduced {turn}", within=A_WHILE)
            exchange.round(turn)
            peer.announce(f"reduced {turn}")
            peer.meet()


@check("segments.never-torn", "safety", needs=_NEEDS, ranks=(3,))
def never_torn(trial: Trial, peer: Peer) -> None:
    """A result never mixes two versions of a message, however often the sender replaces it."""
    for number, sync in enumerate(("none", "notify")):
        versions = Versions(trial, peer, 150_000, number, sync=sync)
        with versions.exchange, peer.expecting(f"reduces and pushes to go on side by side under {sync}"):
            versions.send()
            peer.meet()
            if peer.rank == 0:
                for _ in trial.rounds(12, 600):
                    versions.reduce_until({1: versions.used[1] + 1})
                peer.announce(f"enough {number}")
            else:
                _write_in_bursts(peer, versions, f"enough {number}")
            peer.meet()


def _write_in_bursts(peer: Peer, versions: Versions, enough: str) -> None:
    """The pauses let a reader finish that starts again whenever the message changes under it."""
    while not peer.happens(enough, within=0 if versions.stored % 30 != 1 else 0.05):
        for _ in range(3):
            versions.send()
