"""A network under test: building ops from it, and judging what they return."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ... import networks
from ...contracts.cached_op import CachedOp
from ...scheduling import Place, Session
from ...trial.races import new_session
from .. import Trial, Verdict, Violation, expect_close, shown

Flags = dict[str, bool]

STATIC_ALLOC: Flags = {"static_alloc": True, "static_shape": False}
STATIC_SHAPE: Flags = {"static_alloc": True, "static_shape": True}


def flag_settings(trial: Trial) -> list[Flags]:
    """Upstream's three settings, as far as they are claimed. MXNet has no `static_shape` on its own."""
    return [{}, STATIC_ALLOC, STATIC_SHAPE] if trial.claims("static") else [{}]


def raced_rounds(trial: Trial, quick: int) -> Iterator[Flags]:
    """Share rounds among the settings. Each gets at least one."""
    settings = flag_settings(trial)
    for flags in settings:
        for _ in trial.rounds(max(quick // len(settings), 1), 5 * quick):
            yield flags


@contextmanager
def under(circumstances: Flags | str) -> Iterator[None]:
    """Add to a failure the flags, or whatever else it took to bring it about."""
    try:
        yield
    except Verdict as verdict:
        if not circumstances:
            raise
        outcome = replace(verdict.outcome, seen=f"{verdict.outcome.seen}\nwith {circumstances}")
        raise Verdict(outcome) from verdict


@dataclass(frozen=True)
class Example:
    """An image, and what the oracle makes of it."""

    label: str
    image: networks.Array
    heads: list[networks.Array]

    def run(self, op: CachedOp) -> list[Any]:
        outputs = op(data=self.image.copy())
        self.verify(outputs)
        return outputs

    def verify(self, outputs: Any, when: str = "") -> None:
        if not (isinstance(outputs, list | tuple) and len(outputs) == len(self.heads)):
            raise Violation(
                f"a list of {len(self.heads)} arrays, one per head of {self.label}", shown(outputs)
            )
        for number, (output, head) in enumerate(zip(outputs, self.heads, strict=True)):
            expect_close(output, head, f"head {number} of {self.label} {when}".strip(), networks.TOLERANCE)


class Subject:
    def __init__(self, trial: Trial, name: str, variant: int = 0) -> None:
        self._implementation = trial.impl
        self._name = name
        self.checkpoint = networks.write(name, trial.folder, variant)

    def build(self, flags: Flags | None = None) -> Any:
        paths = self.checkpoint.symbol_path, self.checkpoint.params_path
        return self._implementation.CachedOp(*paths, **(flags or {}))

    def example(self, index: int, shape: networks.Shape | None = None) -> Example:
        image = self.checkpoint.input(index, shape)
        label = f"{self._name} on image {index} of shape {image.shape}"
        return Example(label, image, self.checkpoint.evaluate(data=image))

    def examples(self, count: int) -> list[Example]:
        return [self.example(index) for index in range(count)]


def call_together(trial: Trial, ops: Sequence[CachedOp], examples: Sequence[Example], calls: int) -> None:
    """Give each entry of `ops` a thread. At each step, every thread has an image that no other has."""
    stride = len(examples) // len(ops)

    def caller(number: int) -> None:
        for step in range(calls):
            examples[(number * stride + step) % len(examples)].run(ops[number])

    callers = [partial(caller, number) for number in range(len(ops))]
    trial.together(callers, f"{len(ops)} threads to get the right outputs from {calls} calls each")


def steps_per_call(session: Session, subject: Subject, flags: Flags | None = None) -> int:
    """How many places of Python code a call passes, once the op has been used."""
    call, places = partial(subject.example(0).run, subject.build(flags)), list[Place]()
    call()
    session.run(call, hook=places.append)
    return len(places)


def runs_compiled(trial: Trial, subject: Subject) -> bool:
    """Whether the subject's many layers run in compiled code.

    That cannot be steered and only time finds its races, so checks give it many more rounds.
    """
    with new_session(trial) as session:
        steps, least = (
            steps_per_call(session, each) for each in (subject, Subject(trial, "tiny-convolution"))
        )
    return steps - least < len(subject.checkpoint.network.layers)
