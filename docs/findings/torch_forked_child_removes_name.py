"""PyTorch 2.13, file_system strategy: a forked child that drops its copy removes the parent's name."""

import os
import sys

import torch

torch.multiprocessing.set_sharing_strategy("file_system")
storage = torch.zeros(4).share_memory_().untyped_storage()
path = "/dev/shm" + storage._share_filename_cpu_()[1].decode()
if os.fork() == 0:
    del storage
    os._exit(0)
os.wait()
lost = not os.path.exists(path)
print("the parent still holds the storage, and its name is", "gone" if lost else "there")
sys.exit(lost)
