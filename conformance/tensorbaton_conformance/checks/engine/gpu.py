"""Engine operations that queue work on a GPU."""

import functools

import numpy as np
from numpy.typing import NDArray

from .. import Trial, check
from .._gpu import Rig


@check("engine.gpu-work-is-waited-for", "behaviour", needs=["device_work"], gpu=True)
def gpu_work_is_waited_for(trial: Trial) -> None:
    """An operation has finished only when the work that it queued on the GPU has."""
    rig = Rig(trial)
    engine, array = rig.impl.Engine(), rig.upload(np.zeros(4096, np.float32))
    variable = engine.variable()

    def write(values: NDArray[np.float32]) -> None:
        with rig.new_stream():
            rig.write_late(array, values)

    for _ in range(2):  # the first use of anything may synchronise by chance
        values = trial.rng.random(4096, np.float32)
        engine.push(functools.partial(write, values), reads=[], writes=[variable])
        engine.wait(variable)
        with rig.new_stream():
            rig.expect(array, values, "what the operation wrote, read at once on another stream")
