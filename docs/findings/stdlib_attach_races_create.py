"""SharedMemory, Python 3.11 to 3.13: the name exists before the block has a length, so an early attach breaks."""

import os
import sys
from multiprocessing.shared_memory import SharedMemory

name, outcomes = f"raced-{os.getpid()}", []


def attach_before_sizing(frame, event, function):
    """Stands in for another process that is scheduled at this moment."""
    if event == "c_call" and function is os.ftruncate:
        try:
            outcomes.append(SharedMemory(name).size)
        except (ValueError, OSError) as error:
            outcomes.append(error)


sys.setprofile(attach_before_sizing)
SharedMemory(name, create=True, size=64).unlink()
sys.setprofile(None)
print("an attach during the create got", outcomes)
sys.exit(any(outcome != 64 and not isinstance(outcome, FileNotFoundError) for outcome in outcomes))
