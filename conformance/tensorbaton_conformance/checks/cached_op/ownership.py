"""Whose memory is whose: inputs, outputs, parameters and their files."""

import gc
import shutil
from pathlib import Path

import numpy as np

from .. import Trial, check, expect_equal
from ._subject import Example, Subject, flag_settings, under


@check("cached_op.outputs-are-the-callers", "safety")
def outputs_are_the_callers(trial: Trial) -> None:
    """Outputs stay as they are through later calls and after the op is gone."""
    for name in ("branches", "tiny-convolution"):
        subject = Subject(trial, name)
        examples = subject.examples(37)  # a prime, so that no ring of buffers gets the same image again
        for flags in flag_settings(trial):
            with under(flags):
                op = subject.build(flags)
                kept = [(example, example.run(op)) for example in examples * 2]
                for example, outputs in kept:
                    example.verify(outputs, "after later calls")
                del op
                gc.collect()
                examples[0].run(subject.build(flags))
                for example, outputs in kept:
                    example.verify(outputs, "after the op was dropped")


@check("cached_op.outputs-may-be-overwritten", "safety")
def outputs_may_be_overwritten(trial: Trial) -> None:
    """Writing to an output changes no later result."""
    subject = Subject(trial, "branches")
    example = subject.example(0)
    for flags in flag_settings(trial):
        with under(flags):
            op = subject.build(flags)
            outputs = op(data=example.image)
            for output in outputs:
                if isinstance(output, np.ndarray) and output.flags.writeable:
                    output.fill(np.nan)
            example.verify(op(data=subject.checkpoint.input(0)), "after its first outputs were overwritten")


@check("cached_op.inputs-are-only-read", "safety")
def inputs_are_only_read(trial: Trial) -> None:
    """No call changes its input, or the input of an earlier call."""
    for name in ("branches", "batch-norms", "tiny-convolution"):
        checkpoint = (subject := Subject(trial, name)).checkpoint
        for flags in flag_settings(trial):
            with under(flags):
                op = subject.build(flags)
                images = [checkpoint.input(index) for index in range(3)]
                for image in images:
                    op(data=image)
                for index, image in enumerate(images):
                    expect_equal(image, checkpoint.input(index), f"image {index} of {name}, unchanged")


@check("cached_op.input-buffer-may-be-reused", "safety")
def input_buffer_may_be_reused(trial: Trial) -> None:
    """An array that is refilled and passed again is read again, all of it."""
    subject = Subject(trial, "branches")
    first, second = subject.examples(2)
    nearly = second.image.copy()
    nearly[-1, -1, -1, -1] = 50
    third = Example(
        f"{second.label}, its last element changed", nearly, subject.checkpoint.evaluate(data=nearly)
    )
    for flags in flag_settings(trial):
        with under(flags):
            op, buffer = subject.build(flags), np.empty_like(nearly)
            for example in (first, second, third, first):
                buffer[...] = example.image
                example.verify(op(data=buffer), "in a buffer that was passed before")


@check("cached_op.ops-are-independent", "safety")
def ops_are_independent(trial: Trial) -> None:
    """Building and calling an op, from the same files or from others, changes no other op's results."""
    subjects = [Subject(trial, "resnet-small", variant) for variant in (0, 0, 1)]
    subjects.append(Subject(trial, "resnet-small-fused", 2))
    examples = [subject.example(0) for subject in subjects]
    for flags in flag_settings(trial):
        with under(flags):
            ops = []
            for subject in subjects:
                ops.append(subject.build(flags))
                for op, example in zip(ops, examples, strict=False):
                    example.run(op)


@check("cached_op.parameters-are-copied", "safety")
def parameters_are_copied(trial: Trial) -> None:
    """An op has the weights that its file held when the op was made, whatever it held before or after."""
    old, new = Subject(trial, "branches"), Subject(trial, "branches", variant=1)
    before = old.build()
    shutil.copyfile(new.checkpoint.params_path, old.checkpoint.params_path)
    after = old.build()
    Path(old.checkpoint.params_path).unlink()
    with under("the parameter file overwritten after the op was made"):
        old.example(0).run(before)
    with under("the parameter file overwritten before the op was made"):
        new.example(0).run(after)
