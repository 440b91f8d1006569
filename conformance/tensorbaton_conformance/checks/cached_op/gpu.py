"""Cached ops on a GPU."""

from .. import Trial, check
from .._gpu import Rig
from ._subject import Subject


@check("cached_op.gpu-call-follows-the-callers-work", "behaviour", gpu=True)
def call_follows_the_callers_work(trial: Trial) -> None:
    """A call reads a device array after the work queued on the caller's stream, and its outputs stay on the GPU."""
    rig, subject = Rig(trial), Subject(trial, "tiny-convolution")
    op = rig.impl.CachedOp(subject.checkpoint.symbol_path, subject.checkpoint.params_path, device=rig.device)
    for example in subject.examples(2):  # the first use of anything may synchronise by chance
        with rig.new_stream():
            example.verify([rig.download(output) for output in op(data=rig.late(example.image))])
