"""`sync="none"` and `sync="notify"`, where a sender may replace a message at any time."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.segments import edges_from, edges_of
from ...trial.peer import Peer
from .. import Deadline, Hang, Trial, Violation, check, expect, expect_equal
from ._exchange import A_WHILE, Exchange, dawdling, expect_array, unpacked

_NEEDS = ["unsynchronised"]


class Versions:
    """Messages from which a result can be taken apart again.

    Each rank fills only its own lane of the array, every `size`-th element, with noise plus a version number.
    """

    def __init__(self, trial: Trial, peer: Peer, length: int, sync: str, number: int = 1) -> None:
        self._trial, self._peer = trial, peer
        self.exchange = Exchange(trial, peer, length * peer.size, number, sync=sync)
        self.segment = self.exchange.segment
        self._noise = (
            np.random.default_rng(trial.seed).integers(1, 1000, (length, peer.size)).astype(np.float32)
        )
        self._lane = (np.arange(peer.size) == peer.rank).astype(np.float32)
        self.stored = 0
        self.used = dict.fromkeys(set(range(peer.size)) - {peer.rank}, 0)
        """The last version used, by sender."""

    def store(self) -> None:
        self.stored += 1
        self.segment.store(((self._noise + self.stored) * self._lane).reshape(-1))

    def send(self) -> None:
        self.store()
        self.segment.push()

    def reduce(self) -> int:
        """Holds one result to the rules, and gives its count."""
        count, _, data = unpacked(self.segment.reduce())
        expect_array(data, self.exchange.size, self.exchange.dtype, f"({self.exchange.label})")
        lanes = data.reshape(self._noise.shape) * (count + 1)
        found = {
            rank: self._version(rank, lanes[:, rank])
            for rank in range(self._peer.size)
            if lanes[:, rank].any()
        }
        expect_equal(
            found.pop(self._peer.rank, None),
            self.stored,
            "the version of this rank's own store in the result",
        )
        expect_equal(count, len(found), "the count, which is the number of senders in the result")
        for rank, version in found.items():
            last = self.used[rank]
            expect(
                version > last,
                f"a message of rank {rank} newer than version {last}, which was used",
                f"version {version}",
            )
        self.used.update(found)
        return int(count)

    def _version(self, rank: int, lane: NDArray[Any]) -> int:
        versions = lane - self._noise[:, rank]
        version = np.rint(versions[0])
        if not (np.abs(versions - version) < 0.1).all():
            raise Violation(
                f"one whole version of rank {rank}'s message, divided by count + 1 ({self.exchange.label})",
                f"its elements point to versions from {versions.min():.1f} to {versions.max():.1f}",
            )
        return int(version)

    def reduce_until(self, wanted: dict[int, int]) -> None:
        """Delivery may take a while."""
        expected = f"these versions to arrive, by sender: {wanted}"
        deadline = Deadline(self._trial.patience / 2)
        with self._peer.expecting(expected):
            while any(self.used[rank] < version for rank, version in wanted.items()):
                if deadline.expired():
                    raise Hang(expected, f"the last to arrive were {self.used}")
                if not self.reduce():
                    time.sleep(0.002)


@check("segments.none-never-waits", "behaviour", needs=_NEEDS, basic=True, ranks=(2,))
def none_never_waits(trial: Trial, peer: Peer) -> None:
    """Under `none`, a reduce with nothing to use returns at once with count 0 and one's own store."""
    versions = Versions(trial, peer, 50, "none")
    with versions.exchange:
        versions.store()
        with peer.expecting("reduce to return although nobody has pushed"):
            expect_equal(versions.reduce(), 0, "the count when nobody has pushed")
        peer.meet()


@check("segments.used-once", "safety", needs=_NEEDS, ranks=(3,))
def used_once(trial: Trial, peer: Peer) -> None:
    """Under `none`, a message is used once, and an average divides by what has arrived."""
    versions = Versions(trial, peer, 50, "none")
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
    versions = Versions(trial, peer, 300_000, "none")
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
    cases = [(sync, slow) for sync in ("none", "notify") for slow in ("nobody", "reader", "writer")]
    for number, (sync, slow) in enumerate(cases):
        versions = Versions(trial, peer, 150_000 if slow == "nobody" else 500, sync, number)
        reads = peer.rank == 0
        with versions.exchange, peer.expecting(f"reduces and pushes to go on side by side under {sync}"):
            versions.send()
            peer.meet()
            with dawdling(trial, slow == ("reader" if reads else "writer")):
                if reads:
                    _read_for_a_while(trial, peer, versions)
                    peer.announce(f"enough {number}")
                else:
                    _write_in_bursts(peer, versions, f"enough {number}")
            peer.meet()


def _read_for_a_while(trial: Trial, peer: Peer, versions: Versions) -> None:
    for _ in range(50 if trial.full else 1):
        began, results = time.monotonic(), 0
        with peer.expecting("messages to keep arriving"):
            while (spent := time.monotonic() - began) < 0.2 or (results < 4 and spent < 2):
                results += versions.reduce() > 0


def _write_in_bursts(peer: Peer, versions: Versions, enough: str) -> None:
    """The pauses let a reader finish that starts again whenever the message changes under it."""
    began = time.monotonic()
    while not peer.happens(enough, within=0.2 if 1 < (time.monotonic() - began) % 2 < 1.05 else 0):
        for _ in range(3):
            versions.send()
