"""What one caller gets."""

import itertools
from contextlib import suppress
from functools import partial

import numpy as np

from .. import Trial, check, expect_equal, expect_raises
from ._subject import Example, Subject, flag_settings, under

# Neighbours differ in the batch alone, in one side alone, or only in the order of their sides.
_SHAPES = [
    (1, 12, 16),
    (2, 12, 16),
    (2, 16, 12),
    (2, 16, 13),
    (2, 17, 13),
    (3, 24, 24),
    (1, 5, 7),
    (1, 12, 16),
]


@check("cached_op.computes-the-graph", "safety", basic=True)
def computes_the_graph(trial: Trial) -> None:
    """A call returns what a plain evaluation of the graph gives, to within 1e-4 of its largest value."""
    for name in ("tiny-convolution", "resnet-small", "resnet-small-fused"):
        subject = Subject(trial, name)
        subject.example(0).run(subject.build())


@check("cached_op.one-output-per-head", "safety", basic=True)
def one_output_per_head(trial: Trial) -> None:
    """Outputs come in the order of the graph's heads, and are right even where later nodes read them."""
    subject = Subject(trial, "branches")
    subject.example(0).run(subject.build())


@check("cached_op.inputs-go-by-name", "behaviour")
def inputs_go_by_name(trial: Trial) -> None:
    """Graph inputs that are not parameters are passed by keyword, in any order, and are only read."""
    checkpoint = (subject := Subject(trial, "two-inputs")).checkpoint
    data, extra = checkpoint.input(0), checkpoint.input(1)
    example = Example("two-inputs", data, checkpoint.evaluate(data=data, extra=extra))
    op = subject.build()
    example.verify(op(data=data, extra=extra))
    example.verify(op(extra=extra, data=data), "with the keywords in the other order")
    expect_equal([data, extra], [checkpoint.input(0), checkpoint.input(1)], "the inputs, unchanged")


@check("cached_op.shapes-may-change", "safety")
def shapes_may_change(trial: Trial) -> None:
    """Each call may bring another batch size or image size, larger or smaller, new or seen before."""
    for name in ("branches", "resnet-small"):
        subject = Subject(trial, name)
        channels = subject.checkpoint.input_shape[1]
        examples = [subject.example(i, (batch, channels, *size)) for i, (batch, *size) in enumerate(_SHAPES)]
        for flags in flag_settings(trial):
            with under(flags):
                op = subject.build(flags)
                for example in [*examples, *reversed(examples)]:
                    example.run(op)


@check("cached_op.odd-arrays-are-not-misread", "safety")
def odd_arrays_are_not_misread(trial: Trial) -> None:
    """An image with other strides or precision gives the right outputs or is refused."""
    subject = Subject(trial, "branches")
    example = subject.example(0)
    image = example.image
    forms = {
        "in Fortran order": np.asfortranarray(image),
        "stored channels last": image.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
        "with gaps between its elements": image.repeat(2, axis=3)[..., ::2],
        "with a negative stride": image[:, ::-1].copy()[:, ::-1],
        "in float64": image.astype(np.float64),
    }
    for flags in flag_settings(trial):
        with under(flags):
            op = subject.build(flags)
            for description, form in forms.items():
                example.run(op)
                try:
                    outputs = op(data=form)
                except Exception:
                    continue
                example.verify(outputs, description)


@check("cached_op.bad-call-leaves-op-usable", "safety")
def bad_call_leaves_op_usable(trial: Trial) -> None:
    """A call with a missing, misspelt or ill-shaped input is refused, and the op works on for any thread."""
    subject = Subject(trial, "branches")
    example = subject.example(0)
    mistakes = {
        "a call with 5 channels for 4": {"data": subject.checkpoint.input(1, (2, 5, 12, 12))},
        "a call without its input": {},
        "a call with `date=` for `data=`": {"date": example.image},
    }
    for flags in flag_settings(trial):
        with under(flags), trial.expecting("an op to answer after it has refused a call"):
            op = subject.build(flags)
            for mistake, inputs in mistakes.items():
                for _ in range(70):  # enough to drain a pool that loses a workspace to each error
                    expect_raises(partial(op, **inputs), f"{mistake} to be refused")
                example.run(op)
                trial.start("another thread's call", example.run, op).result(f"an op to work after {mistake}")


@check("cached_op.large-inputs-are-right", "safety")
def large_inputs_are_right(trial: Trial) -> None:
    """A batch or an image that is large enough to be worked on in pieces is right to its last element."""
    subject = Subject(trial, "branches")
    examples = [subject.example(0, shape) for shape in ((37, 4, 6, 7), (261, 4, 5, 5), (3, 4, 131, 149))]
    for flags in flag_settings(trial):
        with under(flags):
            op = subject.build(flags)
            for example in examples:
                example.run(op)


@check("cached_op.nan-stays-in-its-call", "safety")
def nan_stays_in_its_call(trial: Trial) -> None:
    """An input of NaN or infinity leaves nothing behind that spoils a later call."""
    for name in ("branches", "resnet-small"):
        subject = Subject(trial, name)
        example = subject.example(0)
        for flags, value in itertools.product(flag_settings(trial), (np.nan, np.inf)):
            with under(flags):
                op = subject.build(flags)
                for batches in (1, 2):
                    with suppress(Exception), np.errstate(all="ignore"):
                        op(data=np.full_like(example.image, value).repeat(batches, axis=0))
                    example.verify(op(data=example.image.copy()), f"after a call with {value}")
