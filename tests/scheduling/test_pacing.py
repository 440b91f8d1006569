"""What a steered thread may ask of the scheduler, and locks on files."""

import fcntl
import threading
import time

from tensorbaton_conformance.scheduling import Deadlock, Session, explore, unwatched, wait_until


def search(function, **options):
    before = set(threading.enumerate())
    with Session(**options) as session:
        result = explore(session, function, 60)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    return result


def start(function):
    threading.Thread(target=function, daemon=True).start()


def test_wait_until_does_not_sit_out_a_long_timeout():
    def waits(seconds):
        done, over = [], threading.Event()
        start(lambda: done.append(over.wait(seconds)))
        try:
            wait_until(lambda: done, 5)
        finally:
            over.set()

    assert search(lambda: waits(4), early_timeouts=True).witness is None
    assert isinstance(search(lambda: waits(3600)).witness.failure.error, Deadlock)


def test_only_short_timeouts_run_out_early():
    def trusts(seconds):
        event = threading.Event()
        start(event.set)
        assert event.wait(seconds)

    assert search(lambda: trusts(10), early_timeouts=60).witness is not None
    assert search(lambda: trusts(100), early_timeouts=60).witness is None


def test_nothing_is_split_while_unwatched():
    def counts(box):
        def add():
            box[0] += 1

        threads = [threading.Thread(target=add) for _ in range(2)]
        for step in ("start", "join"):
            for thread in threads:
                getattr(thread, step)()
        assert box == [2]

    def quickly():
        with unwatched():
            counts([0])

    assert search(quickly).witness is None
    assert search(lambda: (quickly(), counts([0]))).witness is not None


def test_a_lock_on_a_file_is_steered(tmp_path):
    def takes(names):
        with (tmp_path / names[0]).open("w") as first, (tmp_path / names[1]).open("w") as second:
            fcntl.flock(first, fcntl.LOCK_EX)
            time.sleep(0)
            fcntl.flock(second, fcntl.LOCK_EX)

    def both(order):
        other = threading.Thread(target=takes, args=[order])
        other.start()
        takes("ab")
        other.join()

    result = search(lambda: both("ab"))
    assert (result.witness, result.outside) == (None, [])
    assert "the lock on a file" in str(search(lambda: both("ba")).witness.failure.error)
