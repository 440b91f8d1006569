"""The same operators and plans on a GPU, where the number of launches counts for more than their size."""

from .backend import GpuBackend
from .planner import GpuPlanner

__all__ = ["GpuBackend", "GpuPlanner"]
