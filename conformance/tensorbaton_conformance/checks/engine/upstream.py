"""MXNet's engine test."""

import functools

import numpy as np
from numpy.typing import NDArray

from .. import Trial, check, expect_close
from ._rig import new_engine

_THREADS = 20


@check("engine.twenty-convolutions", "upstream", upstream="MXNet ThreadSafety.Engine")
def twenty_convolutions(trial: Trial) -> None:
    """Twenty threads each push one convolution, and after `wait_all` every output is the serial one."""
    engine = new_engine(trial)
    # Signed, unlike upstream's [100i, 100i + 100), whose outputs are nearly constant.
    data, weight, bias = (
        trial.rng.standard_normal((_THREADS, *shape), np.float32)
        for shape in ((2, 4, 10, 10), (10, 4, 2, 2), (10,))
    )
    outputs = np.full((_THREADS, 2, 10, 9, 9), np.nan, np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(data, (2, 2), axis=(3, 4))

    def convolve(index: int, into: NDArray[np.float32]) -> None:
        into[index] = (
            np.einsum("nchwij,fcij->nfhw", windows[index], weight[index]) + bias[index, :, None, None]
        )

    expected = np.empty_like(outputs)
    pushes = []
    for index in range(_THREADS):
        convolve(index, expected)
        *inputs, output = (engine.variable() for _ in range(4))
        operation = functools.partial(convolve, index, outputs)
        pushes.append(functools.partial(engine.push, operation, reads=inputs, writes=[output]))
    trial.together(pushes, "every push to return")
    seen = trial.start("wait_all()", lambda: (engine.wait_all(), outputs.copy())[1]).result("it to return")
    for index in range(_THREADS):
        expect_close(seen[index], expected[index], f"thread {index}'s output")
