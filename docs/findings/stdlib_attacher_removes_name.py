"""SharedMemory, Python 3.11 to 3.13: a process that only attached removes the name when it exits."""

import os
import subprocess
import sys
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory

owner = SharedMemory(create=True, size=64)
reader = f"from multiprocessing.shared_memory import SharedMemory; SharedMemory({owner.name!r}).close()"
# Its resource tracker inherits the pipes, so this returns once that has finished too.
subprocess.run([sys.executable, "-c", reader], capture_output=True, check=True)
lost = not os.path.exists(f"/dev/shm/{owner.name}")
print("the creator still holds the block, and its name is", "gone" if lost else "there")
if lost:
    resource_tracker.unregister(f"/{owner.name}", "shared_memory")
else:
    owner.unlink()
sys.exit(lost)
