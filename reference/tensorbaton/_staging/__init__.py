"""A bounded map of array tuples between threads, tasks and processes."""

from .map import StagingMap

__all__ = ["StagingMap"]
