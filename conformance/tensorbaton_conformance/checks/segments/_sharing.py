"""Programs for several threads of rank 0 on one segment. Rank 1 is a process that the scheduler steers."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ... import scheduling
from .. import Parties, Race, Threads, Trial, expect, expect_equal
from ._exchange import Versions, joined

_SENDERS = (
    ("store", "push"),
    ("store", "push"),
    ("store", "push", "store", "push"),
    ("fill", "push"),
    ("store",),
    ("push",),
    ("push", "push"),
)
_REDUCERS = (("reduce",), ("reduce",), ("reduce", "reduce"))
_LAST = 99  # the version that tells rank 1 to stop


def draw_sharing(trial: Trial, parties: Parties, rng: random.Random) -> "SharingRace":
    senders, reducers = rng.choice(((2, 0), (2, 0), (3, 0), (0, 2), (1, 1), (1, 2), (2, 1)))
    threads = (*rng.choices(_SENDERS, k=senders), *rng.choices(_REDUCERS, k=reducers))
    return SharingRace(trial, parties, threads, rng.random() < 0.5, (rng.choice((4, 8)), rng.getrandbits(32)))


@dataclass
class SharingRace(Race):
    trial: Trial
    parties: Parties
    threads: tuple[tuple[str, ...], ...]
    """No thread both sends and reduces, so none waits for rank 1 while that waits for it."""
    other_sends_first: bool
    sample: tuple[int, int]

    on_processes = True

    def smaller(self) -> Iterator[Race]:
        for at in range(len(self.threads)):
            yield replace(self, threads=self.threads[:at] + self.threads[at + 1 :])

    def story(self) -> str:
        order = "sends, and then reduces" if self.other_sends_first else "reduces, and then sends"
        return "\n".join(
            [
                f"Two ranks have each stored an array. Rank 1 {order}. The threads of rank 0 share its segment:",
                *(f"Thread {number}: {', '.join(calls)}" for number, calls in enumerate(self.threads)),
            ]
        )

    def play(self) -> None:
        self.parties.begin(1, self.sample)
        name, kept, threads = self.trial.unique_name(), list[Any](), Threads(self.trial, self.expected)

        def on_both(job: Any, stage: str) -> None:
            with scheduling.unwatched():
                threads.start("rank 1", self.parties.run, [partial(job, 1)], stage)
                threads.alone(partial(job, 0, self.trial, kept))
                threads.join()

        on_both(partial(_join, name), "join")
        rank, received = _Shared(self.trial, kept[1]), list[int]()
        incoming = sum(calls.count("reduce") for calls in self.threads)
        answer = partial(_answer, incoming, self.other_sends_first)
        threads.start("rank 1", lambda: received.extend(self.parties.run([answer], "rank 1")[0]))
        for number, calls in enumerate(self.threads):
            threads.start(f"thread {number}", rank.follow, calls)
        senders = {f"thread {number}" for number, calls in enumerate(self.threads) if "reduce" not in calls}
        threads.wait_until(lambda: not senders & threads.running)
        threads.alone(rank.send_last)
        threads.join()
        expect_equal(
            sorted(rank.used), list(range(1, incoming + 1)), "the versions of rank 1 that rank 0 used"
        )
        expect(
            len(set(received)) == len(received) == len(rank.pushes) and set(received) <= rank.stored,
            f"rank 1 to use another of the stored versions for each of {len(rank.pushes)} pushes that sent one",
            f"it used the versions {received}, and {sorted(rank.stored)} were stored",
        )
        on_both(_leave, "leave")
        self.parties.end()


class _Shared:
    """Rank 0."""

    def __init__(self, trial: Trial, versions: Versions) -> None:
        self._trial, self._versions, self._segment = trial, versions, versions.segment
        self._numbers = itertools.count(2)
        self.stored, self.pushes, self.used = {1}, list[int](), list[int]()

    def follow(self, calls: tuple[str, ...]) -> None:
        for call in calls:
            if call == "push":
                if sent := self._segment.push():
                    self.pushes.append(sent)
            elif call == "reduce":
                found = self._versions.versions_in(self._segment.reduce())
                expect(found.get(0) in self.stored, "a store of its own in rank 0's result", f"{found}")
                self.used.append(found.get(1, 0))
            else:
                self.stored.add(version := next(self._numbers))
                if call == "fill" and self._trial.claims("validation") and hasattr(self._segment, "storing"):
                    with self._segment.storing() as buffer:
                        buffer[...] = self._versions.message(version)
                else:
                    self._segment.store(self._versions.message(version))

    def send_last(self) -> None:
        self.stored.add(_LAST)
        self._segment.store(self._versions.message(_LAST))
        self._segment.push()


def _join(name: str, rank: int, trial: Trial, kept: list[Any]) -> None:
    peer = joined(trial, name, rank, 2)
    kept[:] = peer.group, Versions(trial, peer, 6)
    kept[1].store()


def _answer(count: int, sends_first: bool, trial: Trial, kept: list[Any]) -> list[int]:
    """Rank 1's part. It returns the versions that it used, apart from the last."""
    versions: Versions = kept[1]

    def send() -> None:
        for turn in range(count):
            versions.send() if turn else versions.segment.push()

    if sends_first:
        send()
    used = list(iter(lambda: versions.versions_in(versions.segment.reduce()).get(0, 0), _LAST))
    if not sends_first:
        send()
    return used


def _leave(rank: int, trial: Trial, kept: list[Any]) -> None:
    kept[1].exchange.close()
    if hasattr(kept[0], "close"):
        kept[0].close()
