"""Several ops on one set of parameters."""

import gc

from .. import Trial, check
from ._subject import Subject, call_together, flag_settings, raced_rounds, runs_compiled, under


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
    for flags in raced_rounds(trial, rounds):
        with under(flags):
            op = chain.build(flags)
            call_together(trial, [op, *(op.clone() for _ in range(3))], examples, calls)
