"""What one round gives, with every rank in step."""

from contextlib import suppress
from typing import Any

import numpy as np

from ...trial.peer import Peer
from .. import NotOffered, Trial, check, expect, expect_equal, shown
from ._exchange import A_WHILE, Exchange, raised, require, unless_declined, unpacked

_UPSTREAM_SIZE = 8_388_700


@check("segments.one-round", "safety", basic=True, ranks=(2,))
def one_round(trial: Trial, peer: Peer) -> None:
    """After each rank has stored and pushed an array, `reduce` gives their average."""
    with Exchange(trial, peer, 64) as exchange:
        exchange.round(0)


@check("segments.large-average", "upstream", upstream="MALT-2 test.lua", ranks=(2, 3, 4), deadline=120)
def large_average(trial: Trial, peer: Peer) -> None:
    """A segment of 8,388,700 float32 averages every element, and reports the bytes sent and messages used."""
    settings: dict[str, Any] = {"reduce": "avg_received"} if trial.claims("reductions") else {}
    with Exchange(trial, peer, _UPSTREAM_SIZE, 99, **settings) as exchange:
        exchange.store(0)
        expect_equal(exchange.push(0), exchange.payload(), "the bytes that push sent")
        exchange.receive(0)


@check("segments.any-size", "safety", ranks=(3, 4))
def any_size(trial: Trial, peer: Peer) -> None:
    """Every element is averaged, whether or not the size divides into blocks or among the ranks."""
    for number, size in enumerate([1, 2, 7, 1023, 4097, 65_537, 262_147, 1_100_003]):
        with Exchange(trial, peer, size, number) as exchange:
            exchange.round(0)
            exchange.round(1)


@check("segments.one-rank", "safety", ranks=(1,))
def one_rank(trial: Trial, peer: Peer) -> None:
    """A rank on its own sends nothing, uses no message, and gets its own store back."""
    with Exchange(trial, peer) as exchange:
        for turn in range(2):
            exchange.store(turn)
            expect_equal(exchange.push(turn), 0, "the bytes that push sent")
            exchange.receive(turn)


@check("segments.many-ranks", "safety", ranks=(4, 5, 16))
def many_ranks(trial: Trial, peer: Peer) -> None:
    """Groups of 4 to 16 ranks average all their arrays."""
    with Exchange(trial, peer) as exchange:
        for turn in range(3):
            exchange.round(turn)


@check("segments.float64", "safety", ranks=(3,))
def float64(trial: Trial, peer: Peer) -> None:
    """A float64 segment keeps float64 precision."""
    require(peer.group, "add_segment", "dtype")
    with unless_declined(trial, "float64"):
        exchange = Exchange(trial, peer, 70_001, dtype="float64")
    with exchange:
        for turn in range(2):
            exchange.store(turn)
            expect_equal(exchange.push(turn), exchange.payload(), "the bytes that push sent")
            exchange.receive(turn)


@check("segments.weights", "behaviour", ranks=(3,))
def weights(trial: Trial, peer: Peer) -> None:
    """A weight scales one store. An average divides by the sum of the weights if that is claimed, else by the count."""
    by_sum = trial.claims("weighted_mean")
    with Exchange(trial, peer) as exchange:
        require(exchange.segment, "store", "weight")
        for turn, by_rank in enumerate(
            [(0.5, 2.0, 3.0), (0.0, 1.5 if by_sum else -1.5, 1 / 3), (1.0, 1.0, 1.0)]
        ):
            array = exchange.message(turn)
            with unless_declined(trial, "a weight"):
                exchange.segment.store(array, weight=by_rank[peer.rank])
            expect_equal(array, exchange.message(turn), "the caller's array after a weighted store")
            exchange.push(turn)
            exchange.verify(
                exchange.reduce(turn), turn, np.array(by_rank) / (np.mean(by_rank) if by_sum else 1)
            )


@check("segments.weight-zero-abstains", "safety", needs=["weighted_mean"], ranks=(3,))
def weight_zero_abstains(trial: Trial, peer: Peer) -> None:
    """An array of weight 0 has no part in an average, whatever it holds. If all abstain, there is no result."""
    with Exchange(trial, peer, 300_001) as exchange:
        for turn, by_rank in enumerate([(30, 0, 10), (0, 0, 0), (0, 1e38, 3e38)]):
            array = exchange.message(turn) * (1 if by_rank[peer.rank] else np.nan)
            exchange.segment.store(array, weight=by_rank[peer.rank])
            exchange.push(turn)
            result = exchange.reduce(turn)
            if any(by_rank):
                exchange.verify(result, turn, np.array(by_rank) / np.mean(by_rank))
            else:
                expect(unpacked(result)[2] is None, "data=None when all ranks abstain", shown(result))


@check("segments.exchange", "safety", needs=["exchange"], ranks=(1, 3))
def whole_round(trial: Trial, peer: Peer) -> None:
    """`exchange` is a store, a push and a reduce. It takes a list of arrays of any shapes, and can overwrite them."""
    with Exchange(trial, peer, 300_001) as exchange, peer.expecting("exchange to return"):
        exchange.verify(exchange.segment.exchange(exchange.message(0)), 0)
        for turn, cuts in enumerate([[6], [6, 6, 7, 70_000], []], 1):
            arrays = [part.copy() for part in np.split(exchange.message(turn), cuts)]
            arrays[0] = arrays[0].reshape(2, -1) if cuts else arrays[0]
            count, offset, _ = unpacked(exchange.segment.exchange(arrays, out=arrays))
            exchange.verify((count, offset, np.concatenate(arrays, axis=None)), turn)


@check("segments.short-floats", "safety", needs=["short_floats"], ranks=(3,))
def short_floats(trial: Trial, peer: Peer) -> None:
    """A float16 or bfloat16 average is rounded once, at the end, so its sum neither overflows nor drops small terms."""
    for number, (dtype, large) in enumerate([("float16", 2048), ("bfloat16", 256)]):
        columns = np.array([[49152, 49152, 49152], [large, 1, -large], [3, 3, 3]], np.float32)
        segment = peer.group.add_segment(number, 3, dtype=dtype)
        with peer.expecting(f"a round of {dtype}"):
            segment.store(columns[:, peer.rank])
            expect_equal(segment.push(), 3 * 2 * 2, "the bytes that push sent")
            data = np.asarray(unpacked(segment.reduce())[2])
        expect_equal(data.dtype.name, dtype, "the result's dtype")
        wanted = (columns.sum(axis=1) / 3).astype(data.dtype)
        expect_equal(data.astype(np.float32), wanted.astype(np.float32), f"the average in {dtype}")


@check("segments.unpushed-store-is-kept", "safety", needs=["partial"], ranks=(2,))
def unpushed_store_is_kept(trial: Trial, peer: Peer) -> None:
    """A second store, to another range, never drops an unpushed one in silence: it is refused, or both arrive."""
    with Exchange(trial, peer, 64) as exchange:
        first, second = np.split(exchange.message(0), 2)
        exchange.segment.store(first, offset=0)
        refused = raised(lambda: exchange.segment.store(second, offset=32))
        exchange.push(0)
        exchange.verify(exchange.reduce(0), 0, count=32 if refused else 64)


@check("segments.store-copies", "safety", ranks=(2,))
def store_copies(trial: Trial, peer: Peer) -> None:
    """The caller may reuse its array as soon as `store` returns, and nothing else writes to it."""
    with Exchange(trial, peer, 40_000) as exchange:
        array = exchange.message(0)
        exchange.segment.store(array)
        array[:] = 77
        exchange.push(0)
        exchange.receive(0)
        exchange.round(1)
        expect_equal(array, np.full_like(array, 77), "the caller's array after two rounds")


@check("segments.strided-store", "safety", ranks=(2,))
def strided_store(trial: Trial, peer: Peer) -> None:
    """An array that is not contiguous is stored by its elements, or refused."""
    with Exchange(trial, peer) as exchange:
        spaced = np.repeat(exchange.message(0), 2)
        spaced[1::2] = 77
        if not any(peer.gather(raised(lambda: exchange.segment.store(spaced[::2])) is not None)):
            exchange.push(0)
            exchange.receive(0)


@check("segments.no-truncation", "safety", ranks=(2,))
def no_truncation(trial: Trial, peer: Peer) -> None:
    """An array that is longer than the segment is never cut short in silence."""
    with Exchange(trial, peer, 64) as exchange:
        results = []

        def whole_round() -> None:
            exchange.segment.store(exchange.message(0, 65))
            exchange.segment.push()
            results.append(exchange.segment.reduce())

        if raised(whole_round) is None:
            exchange.verify(results[0], 0, count=65)


@check("segments.results-are-kept", "safety", ranks=(1, 3))
def results_are_kept(trial: Trial, peer: Peer) -> None:
    """A result is the caller's: later rounds do not change it, and writing to it changes nothing else."""
    _keep_results(peer, Exchange(trial, peer))
    with suppress(NotOffered):  # a sum in float64 needs no conversion, so its buffer is easily handed out
        require(peer.group, "add_segment", "dtype")
        with unless_declined(trial, "float64"):
            wide = Exchange(trial, peer, number=2, dtype="float64")
        _keep_results(peer, wide)


def _keep_results(peer: Peer, exchange: Exchange) -> None:
    with exchange:
        kept = []
        for turn in range(4):
            exchange.send(turn)
            kept.append(exchange.reduce(turn))
            exchange.verify(kept[turn], turn)
        for turn, result in enumerate(kept):
            with peer.expecting("an earlier result to stay as it was"):
                exchange.verify(result, turn)
        for turn in range(4, 7):
            exchange.send(turn)
            data = exchange.receive(turn)
            if data.flags.writeable:
                data[:] = np.nan


@check("segments.reduce-into-out", "behaviour", ranks=(1, 2, 4))
def reduce_into_out(trial: Trial, peer: Peer) -> None:
    """`reduce(out=...)` overwrites and returns that array, which may be the one that was stored."""
    with Exchange(trial, peer, 70_001) as exchange:
        require(exchange.segment, "reduce", "out")
        for turn in range(4):
            array = exchange.message(turn)
            out = array if turn % 2 else np.full_like(array, np.nan)
            exchange.segment.store(array)
            exchange.push(turn)
            result = exchange.reduce(turn, out=out)
            expect(unpacked(result)[2] is out, "data to be the array given as out", shown(result))
            exchange.verify(result, turn)
            out[:] = np.nan


@check("segments.storing", "behaviour", ranks=(3,))
def storing(trial: Trial, peer: Peer) -> None:
    """Filling the buffer of `storing()` is a store, and waits for the readers as a store does."""
    with Exchange(trial, peer) as exchange:
        require(exchange.segment, "storing")
        for turn in range(3):
            with peer.expecting("storing() to give a buffer"), exchange.segment.storing() as buffer:
                buffer[:] = exchange.message(turn)
            peer.announce(f"rank {peer.rank} filled {turn}")
            expect_equal(exchange.push(turn), exchange.payload(), "the bytes that push sent")
            if peer.rank == 0 and turn == 0:
                peer.happens("rank 1 filled 1", within=A_WHILE)
            exchange.receive(turn)


@check("segments.push-once", "behaviour", ranks=(2, 3))
def push_once(trial: Trial, peer: Peer) -> None:
    """`push` returns payload bytes times receivers, and without a new store returns 0 and sends nothing."""
    with Exchange(trial, peer) as exchange:
        expect_equal(exchange.push(0), 0, "what push returned before any store")
        for turn in range(3):
            exchange.store(turn)
            expect_equal(exchange.push(turn), exchange.payload(), "the bytes that push sent")
            expect_equal(exchange.push(turn), 0, "what a second push returned")
            exchange.receive(turn)
            expect_equal(exchange.push(turn), 0, "what a push after reduce returned")


@check("segments.last-store-is-sent", "behaviour", ranks=(2,))
def last_store_is_sent(trial: Trial, peer: Peer) -> None:
    """A store goes nowhere until it is pushed, and a second one before the push replaces it."""
    with Exchange(trial, peer) as exchange:
        if peer.rank == 0:
            exchange.store(9)
            peer.happens("reduced", within=A_WHILE)
        exchange.round(0)
        peer.announce("reduced")
        exchange.round(1)


@check("segments.strided-out", "safety", needs=["validation"], ranks=(2,))
def strided_out(trial: Trial, peer: Peer) -> None:
    """An `out` that is not contiguous is filled by its elements, or refused."""
    with Exchange(trial, peer, 64) as exchange:
        require(exchange.segment, "reduce", "out")
        spaced = np.empty(128, np.float32)
        for turn, out in enumerate((spaced[::2], spaced[:63:-1], spaced[:64].reshape(8, 8).T)):
            spaced.fill(np.nan)
            exchange.send(turn)
            try:
                count, offset, _ = unpacked(exchange.segment.reduce(out=out))
            except (ValueError, TypeError):
                exchange.receive(turn)
            else:
                exchange.verify((count, offset, out.ravel()), turn)
