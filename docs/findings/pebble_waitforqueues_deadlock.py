"""Pebble 5.2.3: `waitforqueues` and `Queue.put` take the same two locks in opposite orders."""

import queue
import sys
import threading

import pebble

putting, looking = threading.Event(), threading.Event()


class Queue(queue.Queue):
    """Only fixes the order of two steps, which could come in that order by themselves."""

    def empty(self):
        looking.set()
        putting.wait(60)
        return super().empty()

    def _put(self, item):
        putting.set()
        super()._put(item)


items = Queue()
threads = [
    threading.Thread(target=pebble.waitforqueues, args=([items], 1), daemon=True),
    threading.Thread(target=lambda: looking.wait(60) and items.put(1), daemon=True),
]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join(3)
print("still waiting, long after the timeout of 1 s:", stuck := [thread.is_alive() for thread in threads])
sys.exit(all(stuck))
