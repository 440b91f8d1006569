"""A data loader: worker processes make dict batches of varying shape, and the trainer gets them in order.

    python examples/prefetch.py [--batches 24] [--fail-at N]
    python examples/prefetch.py --beside-dataloader     # needs PyTorch

Each worker puts its own batch numbers in rising order, so hand-over lets the trainer read in order however small the
map is. A worker's exception is raised in the trainer, and a worker that is killed raises `tb.PeerLost` there.
"""

import argparse
import multiprocessing
import time

import numpy as np

import tensorbaton as tb


def work(staging, batches, numbers):
    try:
        for number in numbers:
            staging.put(number, batches[number])
    except tb.Closed:
        pass  # the trainer has left, or another worker has failed
    except Exception as error:
        staging.close(error)


def loader(batches, dtypes, workers=2):
    """Yield `batches[0]`, `batches[1]` and so on, which other processes compute ahead."""
    staging = tb.StagingMap(dtypes.values(), names=list(dtypes), capacity=2 * workers, shared=True)
    shares = [range(first, len(batches), workers) for first in range(workers)]
    processes = [multiprocessing.Process(target=work, args=(staging, batches, share)) for share in shares]
    for process in processes:
        process.start()
    try:
        for number in range(len(batches)):
            yield staging.get(number)[1]
    finally:
        staging.close()
        for process in processes:
            process.join()


DTYPES = {"images": "float32", "labels": "int64"}


class Batches:
    def __init__(self, count, fail_at=None):
        self.count, self.fail_at = count, fail_at

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        if number == self.fail_at:
            raise OSError(f"batch {number} is unreadable")
        side = 96 + 16 * (number * 7 % 5)
        return {"images": np.full((32, 3, side, side), number, "float32"), "labels": np.full(32, number)}


def milliseconds_a_batch(batches):
    began = time.perf_counter()
    for number, batch in enumerate(batches):
        assert (np.asarray(batch["images"]).ravel()[::1024] == number).all()
    return (time.perf_counter() - began) * 1000 / (number + 1)


def time_beside_dataloader(batches):
    from torch.utils.data import DataLoader

    theirs = DataLoader(batches, batch_size=None, num_workers=2)
    times = [(milliseconds_a_batch(loader(batches, DTYPES)), milliseconds_a_batch(theirs)) for _ in range(5)]
    ours, peer = np.median(times, axis=0)
    print(f"{ours:.2f} ms a batch, and {peer:.2f} ms with DataLoader: {ours / peer:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, default=24)
    parser.add_argument("--fail-at", type=int, metavar="N", help="make the worker that loads batch N fail")
    parser.add_argument("--beside-dataloader", action="store_true", help="time 300 batches through both")
    arguments = parser.parse_args()
    if arguments.beside_dataloader:
        return time_beside_dataloader(Batches(300))
    try:
        for number, batch in enumerate(loader(Batches(arguments.batches, arguments.fail_at), DTYPES)):
            print(f"batch {number}: mean {batch['images'].mean():g}")
    except OSError as error:
        raise SystemExit(f"a worker failed: {error}") from None


if __name__ == "__main__":
    main()
