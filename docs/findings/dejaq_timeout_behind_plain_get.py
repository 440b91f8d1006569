"""dejaq 0.7.0: a plain get holds the readers' lock while it waits, so another get's timeout never starts."""

import sys
import threading

from dejaq import DejaQueue

queue, timed_out = DejaQueue(10_000), threading.Event()


def timed_get():
    try:
        queue.get(timeout=0.1)
    except TimeoutError:
        timed_out.set()


plain, timed = threading.Thread(target=queue.get), threading.Thread(target=timed_get)
plain.start()
plain.join(0.5)
timed.start()
stuck = not timed_out.wait(3)
print("get(timeout=0.1)", "was still waiting after 3 s" if stuck else "timed out")
for _ in range(2):
    queue.put(None)
sys.exit(stuck)
