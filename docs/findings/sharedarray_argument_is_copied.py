"""SharedArray 3.2.4: an array that is sent to a worker arrives as a copy, and the worker's writes are lost."""

import multiprocessing
import os
import sys

import numpy as np
import SharedArray

array = SharedArray.create(name := f"shm://copied-{os.getpid()}", 3)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(np.copyto, (array, 7))
SharedArray.delete(name)
print("after the worker wrote 7, the array holds", array)
sys.exit(bool((array != 7).any()))
