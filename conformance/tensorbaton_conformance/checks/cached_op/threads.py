"""Many threads building and calling ops."""

import itertools
from contextlib import nullcontext
from functools import partial

from ...contracts.cached_op import CachedOp
from ...trial.preemption import Action
from .. import Trial, check
from ._interleaving import interleave, runs_compiled
from ._subject import Flags, Subject, call_together, flag_settings, raced_rounds, under


@check("cached_op.concurrent-calls", "safety", deadline=120)
def concurrent_calls(trial: Trial) -> None:
    """Threads that share an op each get the outputs for their own input."""
    subject = Subject(trial, "branches")
    examples = subject.examples(20)
    for flags in raced_rounds(trial, 6, seconds=0.6):
        with under(flags):
            op = subject.build(flags)
            examples[0].run(op)
            call_together(trial, [op] * 20, examples, calls=3)
            with trial.jitter():
                call_together(trial, [op] * 8, examples, calls=2)


@check("cached_op.overtaken-call", "safety", deadline=120)
def overtaken_call(trial: Trial) -> None:
    """Wherever a call is interrupted by a whole other call, of the same shape or another, both are right."""
    subject = Subject(trial, "branches")
    first = subject.example(0)
    settings = flag_settings(trial)
    for flags in settings:
        for second in (subject.example(1), subject.example(2, (1, 4, 9, 14))):
            op = subject.build(flags)
            calls = partial(first.run, op), partial(second.run, op)
            with under(flags):
                interleave(trial, partial(_after_a_call, *calls), seconds=0.9 / len(settings))


def _after_a_call(first: Action, second: Action) -> tuple[Action, Action]:
    first()
    return first, second


@check("cached_op.racing-first-calls", "safety", deadline=120)
def racing_first_calls(trial: Trial) -> None:
    """An op's very first calls may come from many threads at once, and leave it right for later ones."""
    subject = Subject(trial, "branches")
    examples = subject.examples(12)

    def prepare(flags: Flags) -> tuple[Action, Action]:
        op = subject.build(flags)
        return lambda: [example.run(op) for example in examples[:2]], partial(examples[2].run, op)

    settings = flag_settings(trial)
    for flags in settings:
        with under(flags):
            interleave(trial, partial(prepare, flags), seconds=1.5 / len(settings))
    for number, flags in enumerate(raced_rounds(trial, 30, seconds=0.6)):
        with under(flags), trial.jitter(chance=0.05) if number % 2 else nullcontext():
            call_together(trial, [subject.build(flags)] * 12, examples, calls=2)


@check("cached_op.racing-shapes", "safety", deadline=300)
def racing_shapes(trial: Trial) -> None:
    """Threads may call one op with different shapes at once, more of them than a cache would keep."""
    shapes = [(batch, 4, *size) for batch in (1, 2) for size in itertools.product(range(4, 10), repeat=2)]
    subject = Subject(trial, "tiny-convolution")
    examples = [subject.example(index, shape) for index, shape in enumerate(shapes)]
    for flags in raced_rounds(trial, 30, seconds=0.9):
        with under(flags):
            op = subject.build(flags)
            call_together(trial, [op] * 8, examples, calls=12)
            with trial.jitter(chance=0.1, longest=0.0003):
                call_together(trial, [op] * 8, examples[::-1], calls=2)

    # Planning this network takes long enough for other threads to walk in on it.
    subject = Subject(trial, "batch-norms")
    if runs_compiled(trial, subject):
        examples = [subject.example(index, shape) for index, shape in enumerate(shapes[:8])]
        for flags in raced_rounds(trial, 15, seconds=40):
            with under(flags):
                call_together(trial, [subject.build(flags)] * 8, examples, calls=25)


@check("cached_op.racing-creation", "safety", deadline=120)
def racing_creation(trial: Trial) -> None:
    """Threads may build ops at once, from the same files or others, and call whichever is there first.

    Upstream has this case, and leaves it switched off because it may hang.
    """
    subjects = [Subject(trial, "branches", variant) for variant in (0, 1)]
    examples = [subject.examples(10) for subject in subjects]

    def build_and_call(number: int, flags: Flags, built: dict[int, CachedOp]) -> None:
        index, variant = divmod(number, 2)
        own = subjects[variant].build(flags)
        for op in (built.setdefault(variant, own), own):
            examples[variant][index].run(op)

    for number, flags in enumerate(raced_rounds(trial, 6, seconds=0.6)):
        built: dict[int, CachedOp] = {}
        threads, pauses = (6, trial.jitter(chance=0.02)) if number % 2 else (20, nullcontext())
        with under(flags), pauses:
            builders = [partial(build_and_call, thread, flags, built) for thread in range(threads)]
            trial.together(builders, f"{threads} threads to build ops and call them")


@check("cached_op.overtaken-creation", "safety", deadline=120)
def overtaken_creation(trial: Trial) -> None:
    """Wherever the building of an op is interrupted by the building of another, both come out right."""

    def builder(variant: int) -> Action:
        subject = Subject(trial, "tiny-convolution", variant)
        example = subject.example(variant)
        return lambda: example.run(subject.build())

    pair = builder(0), builder(1)
    interleave(trial, lambda: pair, seconds=0.8, least=80)
