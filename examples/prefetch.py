"""Worker processes fill shared batches out of order; a bounded staging map delivers them in order.

    python examples/prefetch.py [--batches 24] [--fail-at N]

Each worker process has a feeder thread here. A feeder puts its own batch numbers in rising order, so
hand-over lets the consumer read in order however small the map is. No batch is copied on the way.
"""

import argparse
import multiprocessing
import random
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import tensorbaton as tb

SHAPE = (32, 3, 64, 64)
WORKERS = 3


def load(number, fail_at):
    """Runs in a worker. The storage goes back by reference."""
    time.sleep(random.Random(number).random() / 20)  # stands for reading and decoding
    if number == fail_at:
        raise OSError(f"batch {number} is unreadable")
    batch = tb.SharedStorage.create(SHAPE)
    batch.array[:] = number
    return batch


def prefetch(count, fail_at=None):
    """Yield batches 0 to count - 1 in order, while at most 2 + WORKERS more are loaded ahead."""
    staging = tb.StagingMap(["float32"], shapes=[SHAPE], capacity=2, copy=False, name="batches")

    def feed(numbers):
        try:
            for number in numbers:
                with pool.submit(load, number, fail_at).result() as batch:
                    staging.put(number, [batch.array])  # the array keeps the memory alive
        except tb.Closed:
            pass  # the consumer has left, or another worker has failed
        except Exception as error:
            staging.close(error)

    feeders = [threading.Thread(target=feed, args=[range(first, count, WORKERS)]) for first in range(WORKERS)]
    with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as pool:
        for feeder in feeders:
            feeder.start()
        try:
            for number in range(count):
                _, (images,) = staging.get(number)
                yield images
        finally:
            staging.close()
            for feeder in feeders:
                feeder.join()
            staging.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, default=24)
    parser.add_argument("--fail-at", type=int, metavar="N", help="make the worker that loads batch N fail")
    arguments = parser.parse_args()
    try:
        for number, images in enumerate(prefetch(arguments.batches, arguments.fail_at)):
            print(f"batch {number}: mean {images.mean():g}")
    except OSError as error:
        raise SystemExit(f"a worker failed: {error}") from None


if __name__ == "__main__":
    main()
