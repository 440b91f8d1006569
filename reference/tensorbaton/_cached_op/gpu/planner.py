"""Plans without the tricks that suit NumPy's loops and a CPU's caches."""

from collections.abc import Sequence

import numpy as np

from ..backend import Array
from ..planner import Planner
from ..steps import Step, View
from .fusion import fused


class GpuPlanner(Planner):
    for_gpu = True

    def _final_steps(self, outputs: list[View | Array]) -> list[Step]:
        return fused(self._steps, outputs)

    def padded(self, x: Array, widths: Sequence[tuple[int, int]], value: float = 0.0) -> Array:
        if not any(map(any, widths)):
            return self.contiguous(x)
        inside = [slice(before, before + length) for (before, _), length in zip(widths, x.shape, strict=True)]
        result = self.empty([part.stop + after for part, (_, after) in zip(inside, widths, strict=True)])
        self.copy(result, value)
        self.copy(result[*inside], x)
        return result

    def weigh_windows(self, windows: Array, taps: Array, out: Array) -> None:
        first, *others = np.ndindex(*taps.shape[:-1])
        self.call(np.multiply, windows[..., *first], taps[first], out=out)
        for tap in others:
            term = self.empty(out.shape)
            self.call(np.multiply, windows[..., *tap], taps[tap], out=term)
            self.call(np.add, out, term, out=out)
