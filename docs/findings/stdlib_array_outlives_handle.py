"""SharedMemory, Python 3.11 to 3.13: an array on the buffer crashes once the handle is collected."""

import multiprocessing
import resource
import signal
import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np


def make_array():
    memory = SharedMemory(create=True, size=2**20)
    memory.unlink()
    return np.ndarray(2**20, "uint8", buffer=memory.buf)


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
user = multiprocessing.get_context("fork").Process(target=lambda: make_array().sum())
user.start()
user.join()
print("the process that read the array ended with status", user.exitcode)
sys.exit(user.exitcode == -signal.SIGSEGV)
