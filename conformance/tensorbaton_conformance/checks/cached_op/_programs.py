"""Programs in which threads build, clone, call and submit to ops at once."""

import functools
import itertools
import random
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ... import scheduling
from ...histories import Program
from .. import Race, Threads, Trial
from ._subject import Example, Flags, Subject, flag_settings

_SHAPES = [(batch, 4, *size) for size in itertools.product(range(6, 13), repeat=2) for batch in (1, 2)]


class Step(NamedTuple):
    call: str
    shape: int = 0  # an index. Those of lower index were used earlier

    def __repr__(self) -> str:
        return f"{self.call} {_SHAPES[self.shape]}"


class Material:
    """Networks and the oracle's answers, which programs share."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.subject = functools.cache(functools.partial(Subject, trial))
        self.example = functools.cache(self._example)

    def _example(self, network: str, variant: int, shape: int, image: int) -> Example:
        return self.subject(network, variant).example(image, _SHAPES[shape])


def draw(material: Material, calls: list[str], rng: random.Random) -> "OpRace":
    network = "branches" if rng.random() < 0.25 else "tiny-convolution"
    # As many shapes as a cache may just hold, so that the next one pushes the first out.
    used = rng.choice(
        (0, 0, 0, 1, 2) if network == "branches" else (0,) * 7 + (1, 1, 2, 3, 4, 8, 8, 16, 32, 64)
    )
    shapes = rng.choice(([0], [0, used + 1], [0, used, used + 1], [0, 0, used, used + 1, used + 2]))
    # The threads begin with different calls of those given, so that each kind meets each other.
    firsts = rng.sample(calls, 2) + rng.choices(calls, k=rng.choice((0, 0, 1)))
    threads = tuple(
        tuple(
            Step(call, rng.choice(shapes)) for call in [first, *rng.choices(calls, k=rng.choice((0, 0, 1)))]
        )
        for first in firsts
    )
    before = [Step("call", shape) for shape in range(used)] + [Step("bad call")] * (rng.random() < 0.25)
    flags = rng.choice(flag_settings(material.trial))
    return OpRace(material, network, flags, tuple(before), Program((), threads, (Step("call", shapes[-1]),)))


def draw_alike(material: Material, pasts: list[list[str]], rng: random.Random) -> "OpRace":
    """Two calls of one shape, which would share a plan or a buffer, after one of those series of calls."""
    before = tuple(map(Step, rng.choice(pasts)))
    flags = rng.choice(flag_settings(material.trial))
    return OpRace(material, "branches", flags, before, Program((), ((Step("call"),),) * 2, ()))


@dataclass
class OpRace(Race):
    material: Material
    network: str
    flags: Flags
    before: tuple[Step, ...]
    program: Program[Step]

    def smaller(self) -> Iterator[Race]:
        yield from (replace(self, before=self.before[:kept]) for kept in (0, 1) if kept < len(self.before))
        yield from (replace(self, program=program) for program in self.program.smaller())

    def story(self) -> str:
        lines = [f"An op of the network {self.network!r}, with {self.flags or 'no flags'}."]
        lines += [f"First: {', '.join(map(repr, self.before))}"] * bool(self.before)
        lines += [
            f"At once, thread {name}: {', '.join(map(repr, steps))}"
            for name, steps in zip("ABC", self.program.threads, strict=False)
        ]
        return "\n".join(lines)

    def play(self) -> None:
        op = self.material.subject(self.network, 0).build(self.flags)
        kept: list[tuple[Example, Any]] = []

        def follow(thread: int, steps: tuple[Step, ...]) -> None:
            for at, step in enumerate(steps):
                scheduling.point()
                self._do(op, step, 2 * thread + at % 2, kept)

        follow(3, self.before)
        scripts = [functools.partial(follow, *each) for each in enumerate(self.program.threads)]
        Threads(self.material.trial, self.expected).run(scripts)
        follow(4, self.program.after)
        for example, outputs in kept:
            example.verify(outputs, "after other calls")

    def _do(self, op: Any, step: Step, image: int, kept: list[tuple[Example, Any]]) -> None:
        if step.call == "bad call":
            with suppress(Exception):
                op(data=np.ones((1, 5, 8, 8), np.float32))
            return
        variant = int(step.call == "build another and call")
        example = self.material.example(self.network, variant, step.shape, image)
        if step.call.startswith("build"):
            op = self.material.subject(self.network, variant).build(self.flags)
        elif step.call.startswith("clone"):
            op = op.clone()
        source = example.image.copy()
        data = source.view()
        data.flags.writeable = image % 3 > 0
        future = op.submit(data=data) if step.call.startswith("submit") else None
        outputs = None if future else op(data=data)
        source.fill(np.nan)
        if future and step.call == "submit and cancel":
            scheduling.point()
            if future.cancel():
                future = op.submit(data=example.image)
        example.verify(outputs := future.result() if future else outputs)
        kept.append((example, outputs))


class Eviction(Race):
    """The only choice is where in the call the other thread comes, so a few schedules go far."""

    schedules = 56
    holds_up_each_place = True

    def __init__(self, material: Material, rng: random.Random) -> None:
        self._material, self._flags = material, rng.choice(flag_settings(material.trial))

    def story(self) -> str:
        return (
            f"An op with {self._flags or 'no flags'} has been called with the shape {_SHAPES[0]}.\n"
            "At once, thread A calls it with that again, and thread B with 70 other shapes."
        )

    def play(self) -> None:
        network, begun = "tiny-convolution", threading.Event()
        op = self._material.subject(network, 0).build(self._flags)
        example = self._material.example(network, 0, 0, 0)
        example.run(op)

        def call() -> None:
            begun.set()
            example.run(op)

        def bring_others() -> None:
            begun.wait()
            first, *others = (np.ones(shape, np.float32) for shape in _SHAPES[1:71])
            op(data=first)  # watched, which shows the scheduler what the threads share
            with scheduling.unwatched():
                for image in others:
                    op(data=image)

        Threads(self._material.trial, self.expected).run([call, bring_others])
