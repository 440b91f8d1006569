"""Programs for two or three ranks, each a process or a thread that the scheduler steers."""

import contextlib
import os
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import scheduling
from .. import Parties, Race, Trial, Verdict, expect, expect_equal
from ._exchange import Exchange, Versions, abandon, joined, parameters_of

_CALLS = ("round", "round", "round", "round in place", "round with timeouts", "round as one call")
_PUSHES = {"push": 1, "push twice": 2, "push thrice": 3, "push often": 9}


class _Setting(NamedTuple):
    ranks: int
    size: int
    options: dict[str, str]
    strict: bool
    steps: tuple[tuple[str, ...], ...]
    """Each is what every rank does at that point."""
    joining_races: bool
    sample: tuple[int, int]
    """Of the places, as for `Parties.begin`."""


def draw_unsynchronised(trial: Trial, parties: Parties, rng: random.Random) -> "SegmentsRace":
    """A rank reduces while others replace their messages."""
    ranks = rng.choice((2, 2, 2, 3))

    def step() -> tuple[str, ...]:
        others = (rng.choice(("push", "push twice", "push thrice", "reduce")) for _ in range(ranks - 2))
        return "reduce", rng.choice(("push twice", "push thrice", "push often", "push often")), *others

    steps = tuple(step() for _ in range(rng.choice((1, 1, 2))))
    setting = _Setting(
        ranks,
        rng.choice((6, 6, 257)),
        {"sync": "none"},
        False,
        steps,
        False,
        (rng.choice((1, 2, 3)), rng.getrandbits(32)),
    )
    return SegmentsRace(trial, parties, setting, None, schedules=12)


def draw_long(trial: Trial, parties: Parties, rng: random.Random) -> "SegmentsRace":
    """Messages so long that an implementation may work on them piece by piece."""
    steps = ((rng.choice(_CALLS), rng.choice(_CALLS)), ("round", "round"))
    setting = _Setting(2, 1_100_003, {}, False, steps, False, (rng.choice((1, 2)), rng.getrandbits(32)))
    return SegmentsRace(trial, parties, setting, None)


def draw(trial: Trial, parties: Parties, rng: random.Random, strict: bool) -> "SegmentsRace":
    ranks, options = rng.choice((2, 2, 3, 3)), {}
    if trial.claims("unsynchronised") and strict and rng.random() < 0.8:
        options["sync"] = rng.choice(("none", "notify"))
    kills = parties.on_processes and trial.claims("peer_loss") and not strict and rng.random() < 0.15
    if not (options or kills):
        if trial.claims("topologies") and rng.random() < 0.4:
            options["topology"] = rng.choice(("ring", "parameter_server"))
        if trial.claims("reductions") and rng.random() < 0.3:
            options["reduce"] = rng.choice(("avg_received", "sum_received"))

    def step() -> tuple[str, ...]:
        if rng.random() < 0.25:
            return (rng.choice(("barrier", "barrier", "two barriers", "close and add again")),) * ranks
        if options.get("sync") == "none":
            return tuple(
                rng.choice(("push", "push twice", "push twice", "reduce", "reduce")) for _ in range(ranks)
            )
        return tuple(rng.choice(_CALLS) for _ in range(ranks))

    joining_races = not kills and rng.random() < 0.2
    steps = tuple(step() for _ in range(1 if joining_races else rng.randint(2, 4)))
    setting = _Setting(
        ranks,
        rng.choice([6] * 12 + [257] * 10 + [300_007]),
        options,
        strict,
        steps,
        joining_races,
        (rng.choice((6, 10) if joining_races else (2, 4, 6)), rng.getrandbits(32)),
    )
    kill = (rng.randrange(ranks), rng.randint(1, 20)) if kills else None
    return SegmentsRace(trial, parties, setting, kill)


@dataclass
class SegmentsRace(Race):
    trial: Trial
    parties: Parties
    setting: _Setting
    kill: tuple[int, int] | None
    schedules: int = Race.schedules

    def __post_init__(self) -> None:
        self.on_processes = self.parties.on_processes

    def smaller(self) -> Iterator[Race]:
        steps = self.setting.steps
        for at in reversed(range(len(steps))):
            yield replace(self, setting=self.setting._replace(steps=steps[:at] + steps[at + 1 :]))

    def story(self) -> str:
        ranks, size, options, _, steps, *_ = self.setting
        lines = [
            f"{ranks} ranks join, and add a segment of {size} elements with {options or 'the defaults'}."
        ]
        lines += [f"Rank {rank}: {', '.join(step[rank] for step in steps)}" for rank in range(ranks)]
        if self.kill:
            lines.append(f"Rank {self.kill[0]} is killed at its step {self.kill[1]}.")
        return "\n".join(lines)

    def play(self) -> None:
        parties, name = self.parties, self.trial.unique_name()
        parties.begin(self.setting.ranks, self.setting.sample)
        (board := self.trial.folder / "board").write_bytes(bytes(2 * self.setting.ranks))
        setting = self.setting

        def run(*stage: str, kill: tuple[int, int] | None = None) -> None:
            jobs = [partial(_perform, setting, name, board, rank, stage) for rank in range(setting.ranks)]
            parties.run(jobs, stage[0], kill)

        if not setting.joining_races:
            with scheduling.unwatched():
                run("join")
        # A rank that leaves early may look like a fault to the others, though the manual allows it.
        stage = (
            ["join"] * setting.joining_races
            + ["survive" if self.kill else "follow"]
            + ["leave"] * setting.strict
        )
        run(*stage, kill=self.kill)
        if not setting.strict:
            with scheduling.unwatched():
                if "sync" in setting.options:
                    run("collect")
                run("leave")
        if not self.kill:
            parties.end()


def _perform(
    setting: _Setting,
    name: str,
    board: Path,
    rank: int,
    stage: tuple[str, ...],
    trial: Trial,
    kept: list[Any],
) -> None:
    for method in stage:
        if method == "join":
            kept[:] = [_Rank(trial, setting, name, board, rank)]
        else:
            getattr(kept[0], method)()


class _Rank:
    def __init__(self, trial: Trial, setting: _Setting, name: str, board: Path, rank: int) -> None:
        self._trial, self._setting, self._board, self._rank = trial, setting, board, rank
        self._peer = joined(trial, name, rank, setting.ranks)
        self._group = self._peer.group
        self._barriers = self._turn = 0
        self._verifications: list[Callable[[], object]] = []
        self._add()

    def _add(self) -> None:
        setting = self._setting
        if setting.options.get("sync") == "none":
            self._versions = Versions(self._trial, self._peer, setting.size // setting.ranks, sync="none")
            self._exchange = self._versions.exchange
            self._versions.send()
        else:
            self._exchange = Exchange(self._trial, self._peer, setting.size, **setting.options)  # type: ignore[arg-type]
        self._post(1, setting.options.get("sync") == "none")

    def follow(self) -> None:
        for step in self._setting.steps:
            call = step[self._rank]
            if call.startswith("round"):
                self._round(call)
            elif call.startswith("push"):
                for _ in range(_PUSHES[call]):
                    self._versions.send()
                self._post(1, self._versions.stored)
            elif call == "reduce":
                self._versions.reduce()
            elif call == "close and add again" and hasattr(self._exchange.segment, "close"):
                self._exchange.close()
                self._add()
            elif "barrier" in call and hasattr(self._group, "barrier"):
                for _ in range(1 + (call == "two barriers")):
                    self._barrier()
        for verify in self._verifications:
            verify()  # again, since a result is the caller's to keep
        if self._setting.strict or "sync" not in self._setting.options:
            self._exchange.close()

    def collect(self) -> None:
        """Under `none`, once all have stopped pushing: no sender's last message is lost."""
        self._versions.reduce_until(
            {rank: self._board.read_bytes()[2 * rank + 1] for rank in self._versions.used}
        )
        self._versions.reduce()
        self._exchange.close()

    def survive(self) -> None:
        """A rank is killed meanwhile. Any error will do, but no wrong result and no hang."""
        try:
            self.follow()
        except Verdict:
            raise
        except Exception:
            abandon(self._group)
        self._group = None

    def leave(self) -> None:
        if hasattr(self._group, "close"):
            with self._trial.expecting("the group to close"):
                self._group.close()

    def _weights(self, turn: int) -> NDArray[np.float64]:
        """They change with every round, but a rank that fills its buffer in place gives none."""
        calls = [step for step in self._setting.steps if step[0].startswith("round")][turn]
        if self._setting.options or not self._trial.claims("weighted_mean"):
            return np.ones(len(calls))
        weights = 2.0 + (np.arange(len(calls)) + 2 * turn) % 5
        return np.where([call == "round in place" for call in calls], 1.0, weights)

    def _round(self, call: str) -> None:
        exchange, segment, turn = self._exchange, self._exchange.segment, self._turn
        self._turn += 1
        message, weights = exchange.message(turn), self._weights(turn)
        weight = {} if weights[self._rank] == 1 else {"weight": float(weights[self._rank])}
        if call == "round as one call" and self._trial.claims("exchange"):
            result = segment.exchange(message, out=message, **weight)
        else:
            tries = 2 * (call == "round with timeouts" and self._trial.claims("timeout"))
            if call == "round in place" and self._trial.claims("validation") and hasattr(segment, "storing"):
                with segment.storing() as buffer:
                    buffer[...] = message
            else:
                _impatiently(partial(segment.store, **weight), tries, message)
                message.fill(np.nan)
            segment.push()
            result = _impatiently(segment.reduce, tries)
        self._verifications.append(partial(exchange.verify, result, turn, weights / weights.mean()))
        self._verifications[-1]()

    def _barrier(self) -> None:
        self._barriers += 1
        self._post(0, self._barriers)
        with self._trial.expecting("a barrier to return"):
            self._group.barrier()
        board = self._board.read_bytes()
        late = [rank for rank, count in enumerate(board[::2]) if count < self._barriers]
        expect(not late, "a barrier to wait for every rank", f"rank {self._rank} passed it without {late}")
        if self._setting.strict and self._setting.options.get("sync") == "none":
            self._group.barrier()  # so that all have read the board before anyone pushes again
            self._versions.reduce()
            for rank, version in self._versions.used.items():
                expect_equal(
                    min(version, board[2 * rank + 1]), board[2 * rank + 1], "the last push before a barrier"
                )

    def _post(self, place: int, value: int) -> None:
        """Each rank has two bytes on the board: how many barriers it has come to, and the last version pushed."""
        with self._board.open("r+b", buffering=0) as file:
            os.pwrite(file.fileno(), bytes([value]), 2 * self._rank + place)


def _impatiently(method: Any, tries: int, *arguments: Any) -> Any:
    """A call that times out consumes nothing, so it can be repeated."""
    for _ in range(tries and tries * ("timeout" in parameters_of(method))):
        with contextlib.suppress(Exception):  # its class is for another check
            return method(*arguments, timeout=0)
    return method(*arguments)
