"""A dependency engine: functions run on worker threads, ordered by the variables they read and write."""

from .engine import Engine
from .operations import Variable

__all__ = ["Engine", "Variable"]
