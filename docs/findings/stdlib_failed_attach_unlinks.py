"""SharedMemory, Python 3.11 to 3.13: an attach that cannot map the block removes its owner's name."""

import os
import resource
import sys
from multiprocessing.shared_memory import SharedMemory

owner = SharedMemory(create=True, size=2**32)  # never written to, so it takes no memory
resource.setrlimit(resource.RLIMIT_AS, (2**32 + 2**31, resource.getrlimit(resource.RLIMIT_AS)[1]))
try:
    SharedMemory(owner.name)
except OSError as error:
    print("attach raised", repr(error))
survived = os.path.exists(f"/dev/shm/{owner.name}")
print("the owner's name", "survived" if survived else "is gone")
if survived:
    owner.unlink()
sys.exit(not survived)
