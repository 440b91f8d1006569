"""dejaq 0.7.0: a consumer that is killed while it waits keeps the readers' lock, so no other gets anything."""

import multiprocessing
import sys
import threading

from dejaq import DejaQueue

queue, got = DejaQueue(10_000), threading.Event()
reader = multiprocessing.get_context("fork").Process(target=queue.get)
reader.start()
while queue._get_lock.acquire(timeout=0):  # until the reader has it
    queue._get_lock.release()
reader.kill()
reader.join()
queue.put("batch")
threading.Thread(target=lambda: (queue.get(), got.set()), daemon=True).start()
print("the next consumer got", "the entry" if got.wait(2) else "nothing")
sys.exit(not got.is_set())
