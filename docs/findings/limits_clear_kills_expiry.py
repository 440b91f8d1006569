"""limits 5.8.0: a `clear` between the expiry thread's listing of keys and its look at one is a KeyError there."""

import sys
import threading

from limits.storage import MemoryStorage

errors = []
threading.excepthook = lambda failure: errors.append(failure.exc_value)
storage = MemoryStorage()
storage.timer.join(60)


def clear_after_the_listing(frame, event, argument):
    """Stands in for another thread that is scheduled at this moment."""
    if frame.f_code.co_name != "__expire_events":
        return None
    if event == "line" and "key" in frame.f_locals:
        storage.clear("user")
    return clear_after_the_listing


threading.settrace(clear_after_the_listing)
storage.incr("user", 60)
storage.timer.join(60)
print("the expiry thread died of", errors)
sys.exit(bool(errors))
