"""A bounded map of array tuples between the threads and tasks of one process."""

from .map import StagingMap

__all__ = ["StagingMap"]
