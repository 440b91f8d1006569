"""Pebble 5.2.3: a task that is cancelled just after a worker has looked at it is run, and kills that worker."""

import sys
import threading

import pebble

died, errors = threading.Event(), []
threading.excepthook = lambda failure: (errors.append(failure.exc_value), died.set())


def cancel_before_it_starts(frame, event, argument):
    """Stands in for another thread that is scheduled at this moment."""
    if event == "call" and frame.f_code.co_name == "execute_next_task":
        print("cancel() returned", frame.f_locals["task"].future.cancel())


threading.setprofile(cancel_before_it_starts)
pool = pebble.ThreadPool(1)
pool.schedule(print, ["the cancelled task ran"])
died.wait(10)
pool.stop()
print("the worker died of", errors)
sys.exit(bool(errors))
