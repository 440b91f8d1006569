"""Queued calls."""

import gc
import itertools
from concurrent.futures import Future
from typing import Any

import numpy as np

from .. import Trial, check, expect, expect_raises, shown
from ._subject import Subject, flag_settings, under


def _outputs(trial: Trial, future: Future[Any]) -> Any:
    with trial.expecting("a submitted call to finish"):
        return future.result()  # bounded by the check's deadline


def _refuses(trial: Trial, op: Any, image: Any) -> bool:
    image.fill(0)
    return trial.start("a submit", lambda: op.submit(data=image).result()).wait("it to end") is not None


@check("cached_op.submit-returns-a-future", "behaviour", needs=["submit"], basic=True)
def submit_returns_a_future(trial: Trial) -> None:
    """`submit` returns a `concurrent.futures.Future` of what the call would have returned."""
    subject = Subject(trial, "branches")
    example, op = subject.example(0), subject.build()
    future = op.submit(data=example.image)
    expect(isinstance(future, Future), "a concurrent.futures.Future", shown(future))
    example.verify(_outputs(trial, future))


@check("cached_op.submit-copies-its-input", "safety", needs=["submit"])
def submit_copies_its_input(trial: Trial) -> None:
    """The caller may overwrite an input as soon as `submit` has returned, however it lies in memory."""
    subject = Subject(trial, "branches")
    examples = subject.examples(30)
    plain = np.empty_like(examples[0].image)
    others = [plain.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2), np.asfortranarray(plain)]
    for flags, buffer in itertools.product(flag_settings(trial), [plain, *others]):
        with under(flags):
            op, futures = subject.build(flags), []
            if buffer is not plain and _refuses(trial, op, buffer):
                continue
            for example in examples:
                buffer[...] = example.image
                futures.append(op.submit(data=buffer))
                buffer.fill(np.nan)
            for example, future in zip(examples, futures, strict=True):
                example.verify(_outputs(trial, future), "whose buffer was overwritten after submit")


@check("cached_op.failed-submit-stays-apart", "safety", needs=["submit"])
def failed_submit_stays_apart(trial: Trial) -> None:
    """A bad input raises from `submit` or its future; neither that nor cancelling harms other calls."""
    subject = Subject(trial, "branches")
    example, op = subject.example(0), subject.build()
    bad = subject.checkpoint.input(1, (2, 5, 12, 12))
    for _ in range(40):  # enough to end a pool that loses a worker to each error
        before = op.submit(data=example.image)
        op.submit(data=example.image).cancel()
        expect_raises(lambda: _outputs(trial, op.submit(data=bad)), "5 channels for 4 to be refused")
        example.verify(_outputs(trial, before), "submitted before a bad call")
    example.verify(_outputs(trial, op.submit(data=example.image)), "submitted after a bad call")


@check("cached_op.futures-outlive-their-op", "safety", needs=["submit"])
def futures_outlive_their_op(trial: Trial) -> None:
    """Calls that were submitted finish even if the caller drops the op."""
    subject = Subject(trial, "branches")
    examples, op = subject.examples(30), subject.build()
    futures = [op.submit(data=example.image) for example in examples]
    del op
    gc.collect()
    for example, future in zip(examples, futures, strict=True):
        example.verify(_outputs(trial, future), "after the op was dropped")
