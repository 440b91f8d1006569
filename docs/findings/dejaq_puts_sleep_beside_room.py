"""dejaq 0.7.0: a get wakes one waiting put, however much room it has freed."""

import sys
import threading

from dejaq import DejaQueue

queue = DejaQueue(10_000)
queue.put(bytes(9_500))
puts = [threading.Thread(target=queue.put, args=[bytes(1_000)], daemon=True) for _ in range(3)]
for put in puts:
    put.start()
    put.join(0.3)
queue.get()
for put in puts:
    put.join(1)
asleep = sum(put.is_alive() for put in puts)
print(f"{asleep} of 3 puts of 1,000 bytes still wait, with {queue.bytes_available} bytes free")
for _ in puts:
    queue.get()
sys.exit(asleep > 0)
