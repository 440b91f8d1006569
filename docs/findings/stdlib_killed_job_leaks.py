"""SharedMemory, Python 3.11 to 3.13: killing a job kills its resource tracker too, and the block stays for good."""

import os
import signal
import subprocess
import sys

JOB = "from multiprocessing.shared_memory import *; m = SharedMemory(None, True, 64); print(m.name); input()"
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
with subprocess.Popen([sys.executable, "-u", "-c", JOB], text=True, start_new_session=True, **pipes) as job:
    path = "/dev/shm/" + job.stdout.readline().strip()
    os.killpg(job.pid, signal.SIGKILL)
    job.stdout.read()  # until the tracker has gone as well
leaked = os.path.isfile(path)
print(path, "is left, with no holder" if leaked else "was removed")
if leaked:
    os.unlink(path)
sys.exit(leaked)
