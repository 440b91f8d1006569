"""Many threads building and calling ops at full speed, which is what finds the races of compiled code."""

import itertools
from functools import partial

from ...contracts.cached_op import CachedOp
from .. import Trial, check
from ._subject import Flags, Subject, call_together, raced_rounds, runs_compiled, under


@check("cached_op.concurrent-calls", "safety", deadline=120)
def concurrent_calls(trial: Trial) -> None:
    """Threads that share an op each get the outputs for their own input."""
    subject = Subject(trial, "branches")
    examples = subject.examples(20)
    for flags in raced_rounds(trial, 6):
        with under(flags):
            op = subject.build(flags)
            examples[0].run(op)
            call_together(trial, [op] * 20, examples, calls=3)


@check("cached_op.racing-first-calls", "safety", deadline=120)
def racing_first_calls(trial: Trial) -> None:
    """An op's very first calls may come from many threads at once, and leave it right for later ones."""
    subject = Subject(trial, "branches")
    examples = subject.examples(12)

    for flags in raced_rounds(trial, 12):
        with under(flags):
            call_together(trial, [subject.build(flags)] * 12, examples, calls=2)


@check("cached_op.racing-shapes", "safety", deadline=300)
def racing_shapes(trial: Trial) -> None:
    """Threads may call one op with different shapes at once, more of them than a cache would keep."""
    shapes = [(batch, 4, *size) for batch in (1, 2) for size in itertools.product(range(4, 10), repeat=2)]
    subject = Subject(trial, "tiny-convolution")
    examples = [subject.example(index, shape) for index, shape in enumerate(shapes)]
    for flags in raced_rounds(trial, 9):
        with under(flags):
            op = subject.build(flags)
            call_together(trial, [op] * 8, examples, calls=12)

    # Planning this network takes long enough for other threads to walk in on it.
    subject = Subject(trial, "batch-norms")
    if runs_compiled(trial, subject):
        examples = [subject.example(index, shape) for index, shape in enumerate(shapes[:8])]
        for flags in raced_rounds(trial, 15):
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

    for flags in raced_rounds(trial, 3):
        built: dict[int, CachedOp] = {}
        with under(flags):
            builders = [partial(build_and_call, thread, flags, built) for thread in range(20)]
            trial.together(builders, "20 threads to build ops and call them")
