"""Staging maps on a GPU."""

import numpy as np

from .. import Trial, check
from .._gpu import Rig


@check("staging.gpu-get-follows-the-upload", "behaviour", gpu=True)
def get_follows_the_upload(trial: Trial) -> None:
    """What is put from the host comes out on the GPU, whole, on whichever stream the getter uses."""
    rig = Rig(trial)
    staging = rig.impl.StagingMap(["float32"], capacity=0, device=rig.device)
    with rig.new_stream():
        seen = rig.upload(np.zeros(2**20, np.float32))
        for key in range(8):
            values = trial.rng.random(2**20, np.float32)
            rig.crowd_uploads()
            staging.put(key, [values])
            rig.copy(seen, entry := staging.get()[1][0])
            rig.expect(seen, values, "the entry, read at once by the getter")
            rig.finish()
            rig.expect(entry, values, "the entry")


@check("staging.gpu-put-follows-the-callers-work", "behaviour", gpu=True)
def put_follows_the_callers_work(trial: Trial) -> None:
    """A device array is put as the work queued on the putter's stream leaves it."""
    rig, values = Rig(trial), trial.rng.random(4096, np.float32)
    staging = rig.impl.StagingMap(["float32"], capacity=0, device=rig.device)
    for key in range(2):  # the first use of anything may synchronise by chance
        with rig.new_stream():
            staging.put(key, [rig.late(values + key)])
        with rig.new_stream():
            rig.expect(staging.get()[1][0], values + key, "the entry, read at once on another stream")
