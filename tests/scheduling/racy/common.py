import contextlib
import threading

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def together(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def lock_if(wanted):
    return threading.RLock() if wanted else contextlib.nullcontext()
