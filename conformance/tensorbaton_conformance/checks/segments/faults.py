"""Ranks that are late, dead or at odds, and calls that make no sense."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...trial.peer import Peer
from .. import Deadline, Link, NotRun, Trial, Violation, check, expect, expect_raises, shown
from ._exchange import A_WHILE, Exchange, Versions, abandon, joined, raised, require

# A group has to form within its own timeout, so on a busy machine longer ones are tried. All are shorter
# than the stillness that counts as a hang.
_TIMEOUTS = (0.3, 1.0, 2.0, 2.0, 2.0)


def _hasty_exchange(trial: Trial, peer: Peer) -> tuple[Any, Exchange, float]:
    for timeout in _TIMEOUTS:
        group = exchange = None
        peer.meet()
        try:
            group = peer.new_group(timeout=timeout)
            exchange = Exchange(trial, peer, group=group)
        except TimeoutError:
            pass
        except Exception:  # what a rank sees when another has timed out and left
            if timeout == _TIMEOUTS[-1]:
                raise
        if all(peer.gather(exchange is not None)) and exchange:
            return group, exchange, timeout
        abandon(group)
    raise NotRun(f"no group formed within its timeout of {_TIMEOUTS[-1]:g} s")


def _expect_timeout(peer: Peer, action: Callable[[], object], what: str, timeout: float) -> None:
    expected = f"{what} to raise TimeoutError after the group's {timeout:g} s"
    began = time.monotonic()
    with peer.expecting(expected):
        expect_raises(action, expected, TimeoutError)
    spent = time.monotonic() - began
    expect(spent > timeout / 2, expected, f"it did after {spent:.3f} s")


@check("segments.reduce-times-out", "behaviour", needs=["timeout"], basic=True, ranks=(2,))
def reduce_times_out(trial: Trial, peer: Peer) -> None:
    """A round in which another rank never pushes raises `TimeoutError` after the group's timeout."""
    group, exchange, timeout = _hasty_exchange(trial, peer)
    if peer.rank == 0:
        _expect_timeout(peer, lambda: exchange.round(0), "a round", timeout)
    peer.meet()
    abandon(group)


@check("segments.every-wait-is-bounded", "behaviour", needs=["timeout"], ranks=(2,))
def every_wait_is_bounded(trial: Trial, peer: Peer) -> None:
    """Forming a group, a barrier, adding, storing and closing all give up on a rank that does not come."""
    for what in ("barrier", "add_segment", "store", "close"):
        group, exchange, timeout = _hasty_exchange(trial, peer)
        if what == "store":
            _patiently(trial, lambda: exchange.store(0))  # noqa: B023
            _patiently(trial, lambda: exchange.push(0))  # noqa: B023
        if peer.rank == 0:
            _wait_alone(peer, group, exchange, what, timeout)
        peer.meet()
        abandon(group)
    if peer.transport == "shm" and peer.rank == 0:
        _end_in_time(peer, lambda: peer.new_group(timeout=_TIMEOUTS[0]), "join")


def _wait_alone(peer: Peer, group: Any, exchange: Exchange, what: str, timeout: float) -> None:
    if what == "barrier" and hasattr(group, "barrier"):
        _expect_timeout(peer, group.barrier, what, timeout)
    elif what == "add_segment":
        _end_in_time(peer, lambda: group.add_segment(2, 10), what)
    elif what == "store":
        _end_in_time(peer, lambda: exchange.send(1), "a store over an unread message")
    elif what == "close":
        _end_in_time(peer, exchange.close, what)


def _end_in_time(peer: Peer, action: Callable[[], object], what: str) -> None:
    """For a call that need not wait at all."""
    expected = f"{what} to return or raise TimeoutError"
    with peer.expecting(expected):
        error = raised(action)
    expect(error is None or isinstance(error, TimeoutError), expected, f"it raised {shown(error)}")


def _patiently(trial: Trial, action: Callable[[], Any], late: Callable[[], None] = lambda: None) -> Any:
    deadline = Deadline(trial.patience / 2)
    while True:
        try:
            return action()
        except TimeoutError:
            if deadline.expired():
                raise
            late()


@check("segments.timeout-consumes-nothing", "safety", needs=["timeout"], ranks=(3,))
def timeout_consumes_nothing(trial: Trial, peer: Peer) -> None:
    """A reduce that has timed out can be repeated, and then uses the messages that had already come."""
    group, exchange, _ = _hasty_exchange(trial, peer)
    if peer.rank == 1:  # in the middle, so that either order of reading meets another message first
        peer.wait_for("rank 0 timed out")
        peer.wait_for("rank 2 timed out")
    for turn in range(2):
        for step in (exchange.store, exchange.push, exchange.receive):
            _patiently(trial, lambda: step(turn), lambda: peer.announce(f"rank {peer.rank} timed out"))  # noqa: B023
    peer.meet()
    abandon(group)


@check("segments.barrier-resumes", "behaviour", needs=["timeout"], ranks=(2,))
def barrier_resumes(trial: Trial, peer: Peer) -> None:
    """A barrier that timed out and is repeated counts once, so the next barrier still holds everybody."""
    require(peer.group, "barrier")
    group, _, timeout = _hasty_exchange(trial, peer)
    if peer.rank == 0:
        _expect_timeout(peer, group.barrier, "barrier", timeout)
    peer.meet()
    with peer.expecting("the repeated barrier to end, now that every rank has come"):
        _patiently(trial, group.barrier)
    peer.meet()
    if peer.rank == 1:
        _expect_timeout(peer, group.barrier, "a second barrier, to which rank 0 does not come,", timeout)
    peer.meet()
    abandon(group)


def _expect_loss(peer: Peer, action: Callable[[], object], what: str) -> None:
    expected = f"{what} to raise, as it needs a rank that was killed"
    with peer.expecting(expected):
        expect_raises(action, expected)


@check("segments.killed-rank", "safety", needs=["peer_loss", "join"], basic=True, ranks=(3,))
def killed_rank(trial: Trial, peer: Peer) -> None:
    """Ranks that are waiting for the message of a rank that is killed get an error."""
    _kill_rank_1(trial, peer, lambda: None)


@check("segments.killed-rank-with-a-child", "safety", needs=["peer_loss", "join"], ranks=(2,))
def killed_rank_with_a_child(trial: Trial, peer: Peer) -> None:
    """They do so even though a child that it had forked, such as a data loader's worker, lives on."""
    _kill_rank_1(trial, peer, lambda: trial.process(lambda trial, link: signal.pause()))


def _kill_rank_1(trial: Trial, peer: Peer, last_act: Callable[[], object]) -> None:
    group = peer.new_group()
    exchange = Exchange(trial, peer, group=group)
    exchange.round(0)
    peer.meet()
    if peer.rank == 1:
        last_act()
        time.sleep(A_WHILE)
        peer.die()
    _expect_loss(peer, lambda: exchange.round(1), "a round")
    peer.meet()
    abandon(group)


def _one_round_as(trial: Trial, rank: int, name: str) -> Exchange:
    exchange = Exchange(trial, joined(trial, name, rank, 2))
    exchange.round(0)
    return exchange


def _stay_as_rank_1(trial: Trial, link: Link, name: str) -> None:
    with _one_round_as(trial, 1, name):
        link.send()
        link.receive()


@check("segments.killed-rank-is-a-zombie", "safety", needs=["peer_loss", "join"])
def killed_rank_is_a_zombie(trial: Trial) -> None:
    """A rank gets an error when another is killed, though that is its child and it has not yet reaped it."""
    child = trial.process(_stay_as_rank_1, name := trial.unique_name())
    exchange = _one_round_as(trial, 0, name)
    child.receive("the child to finish its round")
    child.kill_unnoticed()
    with trial.expecting(expected := "a round to raise, as it needs a rank that was killed"):
        expect_raises(lambda: exchange.round(1), expected)


@check("segments.killed-before-acknowledging", "safety", needs=["peer_loss", "join"], ranks=(2,))
def killed_before_acknowledging(trial: Trial, peer: Peer) -> None:
    """The death of rank 0 with a message unread blocks neither the next store nor a barrier for ever."""
    group = peer.new_group()
    exchange = Exchange(trial, peer, group=group)
    exchange.send(0)
    peer.meet()
    if peer.rank == 0:
        peer.die()
    peer.meet()
    if raised(lambda: exchange.receive(0)) is None:
        _expect_loss(peer, lambda: exchange.round(1), "a round")
    if hasattr(group, "barrier"):
        with peer.expecting("a barrier to raise or return"):
            raised(group.barrier)
    abandon(group)


@check("segments.survivors-carry-on", "behaviour", needs=["peer_loss", "unsynchronised", "join"], ranks=(3,))
def survivors_carry_on(trial: Trial, peer: Peer) -> None:
    """Under `none`, the others go on without a killed rank, and never use what it had stored but not pushed."""
    versions = Versions(trial, peer, 50, sync="none")
    versions.store()
    if peer.rank == 1:
        peer.die()
    for version in range(2, 7):
        peer.meet()
        with peer.expecting("a push to the surviving rank"):
            versions.send()
        versions.reduce_until({2 - peer.rank: version})
    expect(not versions.used[1], "nothing from the killed rank, which never pushed", "its store was used")
    peer.meet()
    abandon(peer.take_group())


@check("segments.exception-never-waits", "safety", needs=["peer_loss"], ranks=(2,))
def exception_never_waits(trial: Trial, peer: Peer) -> None:
    """Leaving the `with` blocks of a segment and a group by an exception waits for no other rank."""
    group = peer.new_group()
    exchange = Exchange(trial, peer, group=group)
    require(exchange.segment, "__exit__")
    require(group, "__exit__")
    exchange.round(0)
    peer.meet()

    def leave() -> None:
        with group, exchange.segment:
            raise ZeroDivisionError

    if peer.rank == 1:
        peer.wait_for("left")
    with peer.expecting("the exception to leave both blocks at once"):
        expect_raises(leave, "the exception to come through", ZeroDivisionError)
    peer.announce("left")


@check("segments.disagreement", "safety", needs=["validation"], ranks=(3,))
def disagreement(trial: Trial, peer: Peer) -> None:
    """If the ranks disagree on a segment's size, dtype or policy, every one of them gets an error."""
    cases: list[dict[str, Any]] = [{"size": 101}, {"size": 99}, {"dtype": "float64"}]
    cases += [{"topology": "ring"}] if trial.claims("topologies") else []
    cases += [{"reduce": "sum_received"}] if trial.claims("reductions") else []
    cases += [{"sync": "none"}] if trial.claims("unsynchronised") else []
    for number, odd in enumerate(cases):
        settings = {"size": 100, **(odd if peer.rank == number % peer.size else {})}
        expected = f"add_segment to raise on every rank, as one of them gave {odd}"
        with peer.expecting(expected):
            error = raised(lambda: peer.group.add_segment(number, settings.pop("size"), **settings))  # noqa: B023
        expect(error is not None, expected, "it returned")
    with Exchange(trial, peer, number=0) as exchange:
        exchange.round(0)


@check("segments.bad-arguments", "behaviour", needs=["validation"], ranks=(2,))
def bad_arguments(trial: Trial, peer: Peer) -> None:
    """Bad arguments raise `ValueError` or `TypeError`, and the round that is under way is not disturbed."""
    with Exchange(trial, peer, 100) as exchange:
        add, segment = peer.group.add_segment, exchange.segment
        exchange.store(0)
        before_push = {
            "a number in use": lambda: add(1, 100),
            "a negative size": lambda: add(2, -1),
            "an unknown dtype": lambda: add(2, 100, dtype="r16"),
            "an unknown topology": lambda: add(2, 100, topology="butterfly"),
            "an unknown reduction": lambda: add(2, 100, reduce="median"),
            "an unknown sync mode": lambda: add(2, 100, sync="barrier"),
            "an array that is too long": lambda: segment.store(np.zeros(101, np.float32)),
        }
        for what, action in before_push.items():
            expect_raises(action, f"{what} to be refused", (ValueError, TypeError))
        exchange.push(0)
        for out in (np.zeros(99, np.float32), np.zeros(100, np.int32)):
            expected = f"out of {out.size} {out.dtype} to be refused"
            expect_raises(lambda: segment.reduce(out=out), expected, (ValueError, TypeError))  # noqa: B023
        exchange.receive(0)
    if hasattr(segment, "close") and raised(lambda: segment.store(exchange.message(1))) is None:
        raise Violation("a store into a closed segment to raise", "it returned")


@check("segments.uneven-rounds-are-an-error", "behaviour", needs=["peer_loss"], ranks=(2,))
def uneven_rounds_are_an_error(trial: Trial, peer: Peer) -> None:
    """A rank that waits for a message from one that is closing the segment gets an error, and the close ends."""
    group = peer.new_group()
    exchange = Exchange(trial, peer, group=group)
    require(exchange.segment, "close")
    exchange.round(0)
    if peer.rank == 0:
        with peer.expecting("close to end, though the other rank has begun one more round"):
            raised(exchange.segment.close)  # one that waits for nobody cannot know
    else:
        expect_raises(lambda: exchange.round(1), "a round with a closing rank to raise")
    peer.meet()
    abandon(group)


@check("segments.loss-reaches-every-rank", "safety", needs=["peer_loss", "topologies", "join"], ranks=(6,))
def loss_reaches_every_rank(trial: Trial, peer: Peer) -> None:
    """On a ring, a rank that is no neighbour of the killed one gets an error too, while the others stay."""
    group = peer.new_group()
    exchange = Exchange(trial, peer, group=group, topology="ring")
    exchange.round(0)
    peer.meet()
    if peer.rank == 1:
        peer.die()
    _expect_loss(peer, lambda: [exchange.round(turn) for turn in range(1, 13)], "one of twelve rounds")
    peer.meet()
    abandon(group)


@check("segments.rank-that-leaves-is-lost", "safety", needs=["peer_loss"], ranks=(2,))
def rank_that_leaves_is_lost(trial: Trial, peer: Peer) -> None:
    """A wait for a rank that has left its group by an exception raises, though that rank's process lives on."""
    for wait in ("round", "barrier"):
        group = peer.new_group()
        require(group, "__exit__")
        exchange = Exchange(trial, peer, group=group)
        exchange.round(0)
        peer.meet()
        if peer.rank == 1:
            abandon(group)
        elif wait == "round" or hasattr(group, "barrier"):
            with peer.expecting(expected := f"a {wait} to raise, as it needs a rank that has left"):
                expect_raises(partial(exchange.round, 1) if wait == "round" else group.barrier, expected)
        peer.meet()
        abandon(group)


@check("segments.adding-resumes", "behaviour", needs=["timeout"], ranks=(2,))
def adding_resumes(trial: Trial, peer: Peer) -> None:
    """An `add_segment` that timed out can be repeated, and then gives the segment that the others have."""
    group, _, _ = _hasty_exchange(trial, peer)
    added: list[Exchange] = []

    def add() -> None:
        added.append(Exchange(trial, peer, number=2, group=group))

    if peer.rank == 0:
        _end_in_time(peer, add, "add_segment")
    peer.meet()
    if not added:
        _patiently(trial, add)
    for step in (added[0].store, added[0].push, added[0].receive):
        _patiently(trial, partial(step, 0))
    peer.meet()
    abandon(group)


@check("segments.broken-off-store-is-not-sent", "safety", needs=["validation"], ranks=(2,))
def broken_off_store_is_not_sent(trial: Trial, peer: Peer) -> None:
    """What was half filled when a `storing()` block raised is never sent, nor is that of a refused `exchange`."""
    with Exchange(trial, peer) as exchange:
        segment = exchange.segment
        require(segment, "storing")
        for turn, has_stored in enumerate((False, True, False)):
            if has_stored:
                exchange.store(turn)
            with suppress(KeyError), segment.storing() as buffer:
                buffer[:100] = 77
                raise KeyError
            sent = exchange.push(turn)
            expect(has_stored or not sent, "no message after a storing() block that raised", "push sent one")
            if not sent:  # it may have kept the store before
                exchange.send(turn)
            exchange.receive(turn)
        if trial.claims("exchange"):
            junk = np.full(exchange.size, 77, np.float32)
            expect_raises(lambda: segment.exchange(junk, out=junk[1:].copy()), "a short out to be refused")
            exchange.round(3)
