"""SharedArray 3.2.4: more than /dev/shm holds is granted, and writing to it is a SIGBUS."""

import subprocess
import sys

WRITER = "import SharedArray; SharedArray.create('shm://large', 2**22, 'uint8').fill(1)"
# A folder of 1 MiB, which only the writer sees.
SHELL = 'ulimit -c 0; mount -t tmpfs -o size=1m tmpfs /dev/shm && "$0" -c "$1"; kill -l $?'
run = subprocess.run(["unshare", "-Urm", "sh", "-c", SHELL, sys.executable, WRITER], stdout=subprocess.PIPE)
print("the writer's signal:", run.stdout.decode().strip())
sys.exit(run.stdout.strip() == b"BUS")
