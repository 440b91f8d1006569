"""Topologies, reductions, partial messages, and what a segment says of itself."""

import itertools
import random
import time
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...models.segments import FIXED_TOPOLOGIES, Edges, edges_from, is_connected, mixing_matrix
from ...trial.peer import Peer
from .. import Trial, Violation, check, expect, expect_equal, expect_raises, shown
from ._exchange import A_WHILE, Exchange, abandon, parameters_of, raised, unpacked


@check("segments.ring", "behaviour", needs=["topologies"], basic=True, ranks=(3,))
def ring(trial: Trial, peer: Peer) -> None:
    """On a ring each rank sends to the next."""
    with Exchange(trial, peer, topology="ring") as exchange:
        exchange.round(0)


@check("segments.topologies", "behaviour", needs=["topologies"], ranks=(1, 2, 4, 6, 16), deadline=120)
def topologies(trial: Trial, peer: Peer) -> None:
    """Each topology mixes the arrays by its matrix, under every reduction and sync mode that is claimed."""
    reductions = ["avg_all", "avg_received", "sum_received"] if trial.claims("reductions") else ["avg_all"]
    modes = ["notify_ack", "notify"] if trial.claims("unsynchronised") else ["notify_ack"]
    every_way = trial.full or peer.size == 4
    policies = itertools.product(reductions, modes) if every_way else [("avg_all", "notify_ack")]
    for number, ((reduction, mode), topology) in enumerate(itertools.product(policies, FIXED_TOPOLOGIES)):
        settings: dict[str, Any] = {"topology": topology}
        settings |= {"reduce": reduction} if reduction != "avg_all" else {}
        settings |= {"sync": mode} if mode != "notify_ack" else {}
        with Exchange(trial, peer, 33, number, **settings) as exchange:
            for turn in range(2):
                exchange.store(turn)
                expect_equal(exchange.push(turn), exchange.payload(), f"the bytes sent ({exchange.label})")
                exchange.receive(turn)
                if mode == "notify":  # or a sender might replace a message that is still unread
                    peer.meet()


@check("segments.random-topology", "behaviour", needs=["topologies"], ranks=(2, 3, 4, 7))
def random_topology(trial: Trial, peer: Peer) -> None:
    """The `random` topology connects all ranks, and is the same every time."""
    seen = []
    for number in range(2):
        # A graph drawn from the global generators would now differ, between ranks and between segments.
        random.seed(f"{number}/{peer.rank}")
        np.random.seed(2 * peer.rank + number)
        unknown = np.zeros((peer.size, peer.size), bool)
        with Exchange(trial, peer, peer.size, number, edges=unknown, topology="random") as exchange:
            exchange.segment.store(np.eye(peer.size, dtype=np.float32)[peer.rank])
            exchange.push(0)
            heard: Edges = np.array(peer.gather(unpacked(exchange.reduce(0))[2] != 0))
            np.fill_diagonal(heard, False)
            expect(is_connected(heard), "every rank's data to reach every other", _send_lists(heard))
            exchange.edges = heard
            exchange.round(1)
            seen.append(_send_lists(heard))
    expect(seen[0] == seen[1], f"the same graph again: {seen[0]}", seen[1])


def _send_lists(edges: Edges) -> str:
    return f"send lists {[np.flatnonzero(column).tolist() for column in edges.T]}"


def _with_send_lists(trial: Trial, peer: Peer, lists: list[list[int]]) -> Exchange:
    """An implementation may want all the lists from every rank, or from each rank its own."""
    try:
        return Exchange(trial, peer, edges=edges_from(lists), topology=lists)
    except (TypeError, ValueError):
        return Exchange(trial, peer, number=2, edges=edges_from(lists), topology=lists[peer.rank])


@check("segments.send-lists", "behaviour", needs=["topologies"], ranks=(4,))
def send_lists(trial: Trial, peer: Peer) -> None:
    """Send lists give any graph, also one where a rank sends to more ranks than it hears from, or to none."""
    with _with_send_lists(trial, peer, [[3, 1, 2], [2], [], [0, 2]]) as exchange:
        for turn in range(3):
            exchange.store(turn)
            expect_equal(exchange.push(turn), exchange.payload(), "the bytes that push sent")
            exchange.receive(turn)


@check("segments.one-way-edges", "safety", needs=["topologies"], ranks=(4,))
def one_way_edges(trial: Trial, peer: Peer) -> None:
    """A sender that hears nothing back from its receiver still does not run over unread messages."""
    # On a ring of 4, rank 0 could get 3 rounds ahead of rank 1, which is enough to overrun a double buffer.
    with Exchange(trial, peer, topology="ring") as exchange:
        for turn in range(8):
            exchange.send(turn)
            peer.announce(f"rank {peer.rank} sent {turn}")
            if peer.rank == 1 and turn in (0, 3):
                peer.happens(f"rank 0 sent {turn + 2}", within=A_WHILE)
            exchange.receive(turn)


@check("segments.reductions", "behaviour", needs=["reductions"], basic=True, ranks=(2, 3))
def reductions(trial: Trial, peer: Peer) -> None:
    """`avg_received` and `sum_received` leave one's own store out, and start afresh each round."""
    for number, reduction in enumerate(["avg_received", "sum_received"]):
        with Exchange(trial, peer, number=number, reduce=reduction) as exchange:
            for turn in range(3):
                exchange.round(turn)


@check("segments.nothing-received", "behaviour", needs=["reductions"], ranks=(1,))
def nothing_received(trial: Trial, peer: Peer) -> None:
    """With no message to use, `avg_received` and `sum_received` give `None` and leave `out` alone."""
    for number, reduction in enumerate(["avg_received", "sum_received"]):
        with Exchange(trial, peer, number=number, reduce=reduction) as exchange:
            exchange.round(0)
            exchange.send(1)
            out = exchange.message(2)
            exchange.verify(exchange.reduce(1, out=out), 1)
            expect_equal(out, exchange.message(2), "out after a reduce that used nothing")


@check("segments.partial-messages", "behaviour", needs=["partial"], basic=True, ranks=(3,))
def partial_messages(trial: Trial, peer: Peer) -> None:
    """Messages that cover one range of a segment give that range's average, and its offset."""
    with Exchange(trial, peer, 100) as exchange:
        for turn, (offset, count) in enumerate([(10, 30), (0, 100), (99, 1), (0, 7), (40, 60), (0, 100)]):
            exchange.segment.store(exchange.message(turn, count), offset=offset)
            expect_equal(exchange.push(turn), exchange.payload(count), "the bytes that push sent")
            exchange.verify(exchange.reduce(turn), turn, offset=offset, count=count)


@check("segments.different-ranges", "safety", needs=["partial"], ranks=(3,))
def different_ranges(trial: Trial, peer: Peer) -> None:
    """Messages that cover different ranges are refused, not averaged."""
    for odd_one, (offset, count) in enumerate([(5, 20), (0, 1), (0, 21)]):
        group = peer.new_group()
        exchange = Exchange(trial, peer, 100, group=group)
        offset, count = (offset, count) if peer.rank == odd_one else (0, 20)
        exchange.segment.store(exchange.message(0, count), offset=offset)
        if raised(exchange.segment.push) is None:
            with peer.expecting("reduce to refuse messages of different ranges"):
                expect_raises(exchange.segment.reduce, "reduce to refuse messages of different ranges")
        peer.meet()
        abandon(group)


@check("segments.refused-round-is-over", "behaviour", needs=["partial"], ranks=(3,))
def refused_round_is_over(trial: Trial, peer: Peer) -> None:
    """After messages of different ranges were refused, the next round goes ahead."""
    with Exchange(trial, peer, 100) as exchange:
        exchange.segment.store(exchange.message(0, 20), offset=5 * peer.rank)
        if raised(exchange.segment.push) is None:
            with peer.expecting("reduce to refuse messages of different ranges"):
                expect_raises(exchange.segment.reduce, "reduce to refuse messages of different ranges")
        exchange.round(1)


@check("segments.range-must-fit", "safety", needs=["partial"], ranks=(2,))
def range_must_fit(trial: Trial, peer: Peer) -> None:
    """A store that reaches outside the segment is refused, and the next round is none the worse."""
    with Exchange(trial, peer, 100) as exchange:
        for offset, count in ((95, 10), (100, 1), (-5, 3)):
            array = exchange.message(9, count)
            if raised(lambda: exchange.segment.store(array, offset=offset)) is None:  # noqa: B023
                raise Violation(f"a store of {count} at offset {offset} of 100 to raise", "it returned")
        exchange.round(0)


@check("segments.info", "behaviour", needs=["info"], ranks=(4,))
def info(trial: Trial, peer: Peer) -> None:
    """`info` gives the segment's settings, its neighbours and its memory, and is not valid after `close`."""
    cases: list[dict[str, Any]] = [{}]
    cases += [{"topology": "chord"}, {"topology": "parameter_server"}] if trial.claims("topologies") else []
    cases += [{"reduce": "sum_received"}] if trial.claims("reductions") else []
    cases += [{"sync": "none"}] if trial.claims("unsynchronised") else []
    for number, settings in enumerate(cases, 355):
        with Exchange(trial, peer, 1000, number, **settings) as exchange:
            wanted = {"topology": "all", "reduce": "avg_all", "sync": "notify_ack", **settings}
            for name, value in {"number": number, "size": 1000, "valid": True, **wanted}.items():
                expect_equal(_field(exchange, name), value, f"info.{name}")
            expect_equal(np.dtype(_field(exchange, "dtype")).name, "float32", "info.dtype")
            for name, line in (("send_to", exchange.edges.T), ("receive_from", exchange.edges)):
                expect_equal(
                    sorted(_field(exchange, name)), np.flatnonzero(line[peer.rank]).tolist(), f"info.{name}"
                )
            sizes = _field(exchange, "buffer_bytes"), _field(exchange, "segment_bytes")
            expect(4000 <= sizes[0] <= sizes[1], "4,000 <= buffer_bytes <= segment_bytes", shown(sizes))
        if hasattr(exchange.segment, "close"):
            expect_equal(_field(exchange, "valid"), False, "info.valid after close")


def _field(exchange: Exchange, name: str) -> Any:
    described = exchange.segment.info
    return described[name] if isinstance(described, Mapping) else getattr(described, name)


@check("segments.settings-combine", "safety", needs=["weighted_mean"], ranks=(3,), deadline=120)
def settings_combine(trial: Trial, peer: Peer) -> None:
    """Whatever topology, reduction, size, range, weights and `out` come together, each round is right."""
    for number in trial.rounds(16, 300):
        rng = random.Random(f"{trial.seed} {number}")  # the same on all ranks
        settings: dict[str, Any] = {}
        if trial.claims("topologies") and rng.random() < 0.5:
            settings["topology"] = rng.choice(("ring", "parameter_server"))
        if trial.claims("reductions") and rng.random() < 0.6:
            settings["reduce"] = rng.choice(("avg_received", "sum_received"))
        if trial.claims("validation") and rng.random() < 0.3:  # others may decline it
            settings["dtype"] = "float64"
        with Exchange(trial, peer, rng.choice((9, 9, 300, 300_007)), number, **settings) as exchange:
            for turn in range(4):
                _round_of_any_kind(trial, peer, exchange, turn, rng)


def _round_of_any_kind(trial: Trial, peer: Peer, exchange: Exchange, turn: int, rng: random.Random) -> None:
    weights = np.array(rng.choices((0, 1, 1, 0.1, 3), k=peer.size), float)
    offset, count, options = 0, exchange.size, {}
    if trial.claims("partial") and rng.random() < 0.5:
        offset = options["offset"] = rng.randrange(count // 2)
        count = rng.randint(1, count - offset)
    array = exchange.message(turn, count) * (1 if weights[peer.rank] else np.nan)
    out = rng.choice((None, array, np.full_like(array, np.nan)))
    with peer.expecting(f"round {turn} to be right with the weights {weights} ({exchange.label})"):
        exchange.segment.store(array, weight=float(weights[peer.rank]), **options)
        exchange.push(turn)
        takes_out = out is not None and "out" in parameters_of(exchange.segment.reduce)
        result = exchange.reduce(turn, **({"out": out} if takes_out else {}))
    mean = mixing_matrix(exchange.edges, exchange.reduction)[peer.rank] @ weights
    if exchange.reduction == "sum_received":
        if mean:  # for a sum of nothing, zeros and None are both fair
            exchange.verify(result, turn, weights, offset, count)
    elif mean:
        exchange.verify(result, turn, weights / mean, offset, count)
    else:
        expect(unpacked(result)[2] is None, f"data=None when all abstain ({exchange.label})", shown(result))


@check("segments.same-bits-on-every-rank", "behaviour", needs=["same_bits"], ranks=(3, 4))
def same_bits_on_every_rank(trial: Trial, peer: Peer) -> None:
    """Ranks that average the same arrays get the same bits, whichever message comes first."""
    for number, size in enumerate((257, 300_007)):
        with Exchange(trial, peer, size, number) as exchange:
            for turn in range(peer.size):
                if peer.rank == turn:
                    time.sleep(0.02)  # only steers which message is last
                weight = {"weight": 0.1 + 0.3 * peer.rank} if turn and trial.claims("weighted_mean") else {}
                exchange.segment.store(exchange.message(turn), **weight)
                exchange.push(turn)
                sums = peer.gather(zlib.crc32(np.array(unpacked(exchange.reduce(turn))[2]).tobytes()))
                expect(len(set(sums)) == 1, f"the same bits on all ranks ({exchange.label})", "they differ")
