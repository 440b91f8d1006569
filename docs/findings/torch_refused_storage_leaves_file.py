"""PyTorch 2.13: a shared storage that does not fit is refused, but its file stays in /dev/shm."""

import glob
import os
import sys

import torch

try:
    torch.UntypedStorage._new_using_fd_cpu(2**60)  # what share_memory_() calls
except RuntimeError as error:
    print("refused:", error)
left = glob.glob(f"/dev/shm/torch_{os.getpid()}_*")
print("files left:", left)
for path in left:
    os.unlink(path)
sys.exit(bool(left))
