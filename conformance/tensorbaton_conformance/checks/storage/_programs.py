"""Programs in which up to three parties create, attach, close and sweep one name.

Whoever holds a storage writes a stamp into it. So each party can tell by itself whether the name still leads there.
"""

import gc
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import scheduling
from ...histories import Program
from .. import Parties, Race, Trial, Violation, expect, expect_equal, settle, shown
from ._steps import attempt, create, expect_gone, sweep_if_claimed

_SLOTS = 32  # for stamps, at the start of the array
_MOST_STEPS = 200  # of a create and a close
_MAPPED = {"map a file to 2,000 elements": 2_000, "map it to 9,000": 9_000}
_OPENING = ("create", "create unnamed", "attach")


class _Setting(NamedTuple):
    size: int
    filled: bool  # made by `from_array`
    strict: bool
    name: str = ""


@dataclass
class _Hold:
    storage: Any
    array: Any  # kept only once the storage is closed
    name: str
    slot: int
    keeps_name: bool


def draw(trial: Trial, parties: Parties, rng: random.Random, strict: bool) -> "StorageRace":
    verbs = ["create", "create", "attach", "attach", "attach", "close", "close", "close", "drop", "check"]
    verbs += ["sweep"] * 2 * trial.claims("sweep") + ["close but keep the array"] * trial.claims(
        "auto_remove"
    )
    verbs = ["create unnamed"] if rng.random() < 0.04 else rng.sample(verbs, rng.randint(4, len(verbs)))
    count = rng.choice((2, 3, 3))
    holders = rng.choice((0, 0, 1, 1, 1, 2, count))
    if trial.claims("raw_file") and rng.random() < 0.1:
        verbs, holders = list(_MAPPED), 0
    before = tuple((party, "attach" if party else "create") for party in range(holders))
    scripts = []
    for party in range(count):
        script, held = list[tuple[int, str]](), int(party < holders)
        for _ in range(rng.choice((1, 1, 2, 2, 3))):
            possible = [verb for verb in verbs if held or verb in (*_OPENING, *_MAPPED, "sweep")]
            verb = (
                "close" if held and not script and rng.random() < 0.5 else rng.choice(possible or ["attach"])
            )
            held += (verb in _OPENING) - verb.startswith(("close", "drop"))
            script.append((party, verb))
        scripts.append(tuple(script))
    if rng.random() < 0.15:  # the commonest race of all, with nothing else in its way
        before, scripts = (), [((0, "create"),), ((1, "attach"),)]
    filled = trial.claims("from_array") and trial.claims("atomic") and rng.random() < 0.5
    kills = parties.on_processes and trial.claims("sweep") and not strict and rng.random() < 0.25
    setting = _Setting(rng.choice([100] * 9 + [1000, 1000, 300_000]), filled, strict)
    kill = (rng.randrange(count), rng.randint(1, 20)) if kills else None
    return StorageRace(trial, parties, setting, Program(before, tuple(scripts), ()), kill)


def draw_succession(trial: Trial, parties: Parties, rng: random.Random) -> "StorageRace":
    """One who is slow to let go meets the name's next owner."""
    slow = rng.randrange(2)
    scripts = sorted([((slow, "close"),), ((1 - slow, "close"), (1 - slow, "create"))])
    program = Program(((0, "create"), (1, "attach")), tuple(scripts), ())
    race = StorageRace(trial, parties, _Setting(100, False, False), program, None)
    race.schedules = 150
    return race


@dataclass
class StorageRace(Race):
    trial: Trial
    parties: Parties
    setting: _Setting
    program: Program[tuple[int, str]]
    kill: tuple[int, int] | None

    def __post_init__(self) -> None:
        self.on_processes = self.parties.on_processes
        # Programs that map a file are few, and short.
        self.schedules = Race.schedules * (2 if any(verb in _MAPPED for _, verb in self.program.calls) else 1)

    def smaller(self) -> Iterator[Race]:
        yield from [replace(self, kill=None)] * bool(self.kill)
        yield from (replace(self, program=program) for program in self.program.smaller())

    def story(self) -> str:
        party = "process" if self.on_processes else "thread"
        lines = [f"One name, for {self.setting.size} elements{' from an array' * self.setting.filled}."]
        lines += [f"First, {party} {number}: {verb}" for number, verb in self.program.before]
        lines += [
            f"At once, {party} {script[0][0]}: {', '.join(verb for _, verb in script)}"
            for script in self.program.threads
        ]
        if self.kill:
            lines.append(f"Process {self.kill[0]} is killed at its step {self.kill[1]}.")
        return "\n".join([*lines, "Then each checks what it holds, and then all close."])

    def play(self) -> None:
        trial, parties = self.trial, self.parties
        setting = self.setting._replace(name=trial.unique_name())
        numbers = {party for party, _ in self.program.calls}
        (trial.folder / "mapped").unlink(missing_ok=True)
        (trial.folder / "mapped").write_bytes(bytes(4))
        parties.begin(count := max(numbers, default=0) + 1)

        def run(
            stage: str, scripts: dict[int, list[str]], slot: int, kill: tuple[int, int] | None = None
        ) -> list[Any]:
            jobs = {
                party: partial(_follow, setting, verbs, slot + 4 * party) for party, verbs in scripts.items()
            }
            return parties.run([jobs.get(party) for party in range(count)], stage, kill)

        with scheduling.unwatched():
            for party, verb in self.program.before:
                run("first", {party: [verb]}, 0)
        scripts = {script[0][0]: [verb for _, verb in script] for script in self.program.threads}
        made = run("racing", scripts, 12, self.kill)
        verbs = {verb for _, verb in self.program.calls}
        if setting.strict and "create" in verbs and verbs <= {"create", "attach"} and not self.program.before:
            expect_equal(sum(filter(None, made)), 1, "the number of creates that succeeded")
        with scheduling.unwatched():
            for verb in ("check", "close all"):
                run(verb, {party: [verb] for party in numbers}, 0)
        parties.end()
        if parties.killed:
            sweep_if_claimed(trial)
        if trial.claims("auto_remove"):
            settle()
            with scheduling.aside():  # what removes it may be another process, which takes real time
                expect_gone(trial, setting.name, "once all have closed")


class KilledAtEachStep(Race):
    on_processes = is_long = True
    schedules = 1

    def __init__(self, trial: Trial, parties: Parties) -> None:
        program = Program((), (((0, "create"), (0, "close")),), ())
        self._race = StorageRace(trial, parties, _Setting(100, False, False), program, None)

    def story(self) -> str:
        return self._race.story()

    def play(self) -> None:
        race = self._race
        for filled in sorted({False, race.trial.claims("from_array")}):
            for step in range(1, _MOST_STEPS):
                race.setting, race.kill = race.setting._replace(filled=filled), (0, step)
                race.play()
                with scheduling.aside():
                    race.trial.advance()
                if not race.parties.killed:
                    break


def _follow(setting: _Setting, verbs: list[str], slot: int, trial: Trial, held: list[_Hold]) -> int:
    """The number of storages made under the name."""
    made = 0
    for offset, verb in enumerate(verbs):
        scheduling.point()
        if verb in _OPENING:
            made += _open(trial, setting, verb, slot + offset, held) and verb == "create"
        elif verb in _MAPPED:
            storage = trial.impl.SharedStorage.map_file(
                str(trial.folder / "mapped"), "int32", size=_MAPPED[verb]
            )
            held.append(_Hold(storage, None, "", last := _MAPPED[verb] - 1 - slot - offset, False))
            _expect_length(trial, last)
            storage.array[last] = -1 - last
        elif verb == "sweep":
            trial.impl.sweep()
        elif verb == "check":
            _check(trial, held)
        elif verb == "close all":
            while held:
                _let_go(held, "close")
            gc.collect()
        elif held:
            _let_go(held, verb)
    return made


def _expect_length(trial: Trial, last: int) -> None:
    """Before an access, which would be a SIGBUS."""
    length = (trial.folder / "mapped").stat().st_size
    expect(length > 4 * last, "a mapped file never to be shortened", f"it has {length} bytes")


def _let_go(held: list[_Hold], verb: str) -> None:
    hold = held.pop()
    if verb == "close but keep the array" and hold.storage is not None:
        held.append(replace(hold, storage=None, array=hold.storage.array))
    if verb != "drop" and hold.storage is not None:
        hold.storage.close()


def _open(trial: Trial, setting: _Setting, verb: str, slot: int, held: list[_Hold]) -> bool:
    values = np.arange(setting.size, dtype="int32") * setting.filled
    name = None if verb == "create unnamed" else setting.name
    try:
        if verb == "attach":
            storage = trial.impl.SharedStorage.attach(name, "int32")
        elif setting.filled and name:
            storage = trial.impl.SharedStorage.from_array(values, name=name)
        else:
            storage, values = create(trial, setting.size, "int32", name), values * 0
    except Exception as error:
        kind = FileNotFoundError if verb == "attach" else FileExistsError
        minds = setting.strict and (verb == "create" or trial.claims("atomic"))
        if name is None or (minds and not isinstance(error, kind)):
            raise
        return False
    found = np.array(storage.array)
    expect_equal(found.shape, values.shape, f"the shape that {verb} gave")
    expect_equal(found[_SLOTS:], values[_SLOTS:], f"the values that {verb} found")
    storage.array[slot] = -1 - slot
    held.append(_Hold(storage, None, storage.name, slot, verb != "attach" or trial.claims("auto_remove")))
    return True


def _check(trial: Trial, held: list[_Hold]) -> None:
    for hold in held:
        if not hold.name:
            _expect_length(trial, hold.slot)
        stamp = int((hold.array if hold.storage is None else hold.storage.array)[hold.slot])
        expect_equal(stamp, -1 - hold.slot, "what a holder wrote into the storage")
        if hold.keeps_name:
            try:
                again = trial.impl.SharedStorage.attach(hold.name, "int32")
            except Exception as error:
                raise Violation(
                    "the name to last while it is held", f"attach raised {shown(error)}"
                ) from None
            same = again.array.size > hold.slot and again.array[hold.slot] == stamp
            attempt(again.close)
            expect(same, "the name to lead to the memory that is held", "it led to another storage")
