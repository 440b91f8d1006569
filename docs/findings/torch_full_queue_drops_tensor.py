"""torch.multiprocessing.Queue, PyTorch 2.13: a put that /dev/shm has no room for returns, and nothing arrives."""

import subprocess
import sys

PROGRAM = """
import torch
queue = torch.multiprocessing.Queue()
queue.put(torch.ones(2**22))
queue.put("the next item")
print(queue.get(timeout=10))
"""
# A folder of 1 MiB, which only that program sees.
SHELL = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && "$0" -c "$1"'
run = subprocess.run(
    ["unshare", "-Urm", "sh", "-c", SHELL, sys.executable, PROGRAM], capture_output=True, text=True
)
print("both puts returned, and the first get gave:", run.stdout.strip())
sys.exit(run.stdout.strip() == "the next item")
