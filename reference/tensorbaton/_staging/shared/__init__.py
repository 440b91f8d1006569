"""A staging map between processes.

No state is changed in shared memory, and no lock is shared. A call appends a record to a log, and every process
replays that log on its own copy of the map's `State`. So the rules are those of the map between threads, and a
process that is killed or stopped has made its call either wholly or not at all.
"""

from .holder import Holder

__all__ = ["Holder"]
