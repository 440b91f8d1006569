"""multiprocessing.Queue: a consumer that is killed while it waits keeps the readers' lock, so no other gets anything.

PyTorch's queue is a subclass of it.
"""

import multiprocessing
import queue
import sys

entries = multiprocessing.get_context("fork").Queue()
reader = multiprocessing.get_context("fork").Process(target=entries.get)
reader.start()
while entries._rlock.acquire(block=False):  # until the reader has it
    entries._rlock.release()
reader.kill()
reader.join()
entries.put("batch")
try:
    print("the next consumer got", entries.get(timeout=2))
except queue.Empty:
    print("the next consumer got nothing, though the queue holds", entries.qsize())
    sys.exit(1)
