"""Several ops on one set of parameters."""

import gc
from functools import partial

from ...trial.preemption import Action
from .. import Trial, check
from ._interleaving import interleave, runs_compiled
from ._subject import Flags, Subject, call_together, flag_settings, raced_rounds, under


@check("cached_op.clone-computes-the-same", "safety", needs=["clone"], basic=True)
def clone_computes_the_same(trial: Trial) -> None:
    """A clone, made before or after the first call, computes what its original does, and outlives it."""
    subject = Subject(trial, "branches")
    example = subject.example(0)
    for flags in flag_settings(trial):
        with under(flags):
            ops = [subject.build(flags)]
            for _ in range(2):
                ops.append(ops[-1].clone())
                for op in ops:
                    example.run(op)
            del ops[:2]
            gc.collect()
            example.verify(ops[0](data=example.image), "from a clone whose original was dropped")


@check("cached_op.clones-run-together", "safety", needs=["clone"], deadline=300)
def clones_run_together(trial: Trial) -> None:
    """Ops that share parameters may be called from different threads at once."""
    # Calls that do little but queue on many shared statistics give a lock-order mistake the most chances.
    chain = Subject(trial, "batch-norms")
    examples = chain.examples(4)
    rounds, calls = (15, 100) if runs_compiled(trial, chain) else (3, 5)
    for flags in raced_rounds(trial, rounds, seconds=60):
        with under(flags):
            op = chain.build(flags)
            call_together(trial, [op, *(op.clone() for _ in range(3))], examples, calls)

    subject = Subject(trial, "branches")
    first, second = subject.examples(2)

    def prepare(flags: Flags) -> tuple[Action, Action]:
        op = subject.build(flags)
        first.run(op)
        return partial(first.run, op), partial(second.run, op.clone())

    settings = flag_settings(trial)
    for flags in settings:
        with under(flags):
            interleave(trial, partial(prepare, flags), seconds=0.6 / len(settings))


@check("cached_op.cloning-races-calls", "safety", needs=["clone"], deadline=120)
def cloning_races_calls(trial: Trial) -> None:
    """An op may be cloned while another thread is calling it, even for the first time."""
    subject = Subject(trial, "branches")
    first, second = subject.examples(2)

    def prepare(flags: Flags) -> tuple[Action, Action]:
        op = subject.build(flags)
        return partial(first.run, op), lambda: second.run(op.clone())

    settings = flag_settings(trial)
    for flags in settings:
        with under(flags):
            interleave(trial, partial(prepare, flags), seconds=0.6 / len(settings))
