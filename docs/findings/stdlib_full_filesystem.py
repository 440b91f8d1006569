"""SharedMemory, Python 3.11 to 3.13: more than /dev/shm holds is granted, and writing to it is a SIGBUS."""

import subprocess
import sys

WRITER = "from multiprocessing.shared_memory import *; m = SharedMemory(None, True, 2**22); m.buf[:] = bytes(2**22)"
# A folder of 1 MiB, which only the writer sees.
SHELL = 'ulimit -c 0; mount -t tmpfs -o size=1m tmpfs /dev/shm && "$0" -c "$1"; kill -l $?'
run = subprocess.run(["unshare", "-Urm", "sh", "-c", SHELL, sys.executable, WRITER], stdout=subprocess.PIPE)
print("the writer's signal:", run.stdout.decode().strip())
sys.exit(run.stdout.strip() == b"BUS")
