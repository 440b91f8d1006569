"""torch.from_file, PyTorch 2.13: more than /dev/shm holds is granted, and writing to it is a SIGBUS."""

import subprocess
import sys

WRITER = "import torch; torch.from_file('/dev/shm/large', shared=True, size=2**22).fill_(1)"
# A folder of 1 MiB, which only the writer sees.
SHELL = 'ulimit -c 0; mount -t tmpfs -o size=1m tmpfs /dev/shm && "$0" -c "$1"; kill -l $?'
run = subprocess.run(["unshare", "-Urm", "sh", "-c", SHELL, sys.executable, WRITER], stdout=subprocess.PIPE)
print("the writer's signal:", run.stdout.decode().strip())
sys.exit(run.stdout.strip() == b"BUS")
