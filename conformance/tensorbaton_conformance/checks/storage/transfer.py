"""The `transfer` capability: storages that travel through multiprocessing."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Crash, Link, Trial, check, expect, expect_equal, expect_raises
from .._private_folder import use_private_folder
from ._steps import attempt, expect_gone, expect_kept, filled, random_values, sweep_if_claimed

_METHODS = ("fork", "spawn", "forkserver")


def _values(trial: Trial) -> NDArray[Any]:
    return random_values(trial, (7, 11), "int16")


def _context(method: str) -> Any:
    return multiprocessing.get_context(method)


def _finish(trial: Trial, child: Any, expected: str) -> None:
    with trial.expecting(expected):
        child.join()
    if child.exitcode:
        raise Crash(expected, f"the child ended with status {child.exitcode}")


def _invert(trial: Trial, storage: Any) -> None:
    storage.array[...] = ~storage.array


def _make(trial: Trial, values: NDArray[Any], name: str = "") -> Any:
    return filled(trial, values, name)


def _make_and_put(trial: Trial, values: NDArray[Any], name: str, queue: Any) -> None:
    queue.put(filled(trial, values, name))


def _from_exited_sender(trial: Trial, method: str, values: NDArray[Any], name: str) -> Any:
    """A queue that holds a storage whose only holder has exited."""
    queue = _context(method).Queue()
    child = _context(method).Process(target=_make_and_put, args=(trial, values, name, queue))
    child.start()
    _finish(trial, child, f"a {method} child to put a storage on a queue and exit")
    return queue


@check("storage.transfer-keeps-layout", "safety", needs=["transfer"])
def transfer_keeps_layout(trial: Trial) -> None:
    """A storage that is sent through a pipe arrives as the same memory, with its dtype and shape."""
    values, (ours, theirs) = _values(trial), multiprocessing.Pipe()
    storage = filled(trial, values)
    ours.send(storage)
    received = theirs.recv()
    expect_equal(received.array.dtype.name, "int16", "the dtype that arrived")
    expect_equal(received.array, values, "the array that arrived")
    _invert(trial, received)
    expect_equal(storage.array, ~values, "the sender's array after the receiver wrote")


@check("storage.process-argument-is-shared", "safety", needs=["transfer"])
def process_argument_is_shared(trial: Trial) -> None:
    """A fork, spawn or forkserver child writes to the storage that it is given, and its exit keeps the name."""
    for method in _METHODS:
        values = _values(trial)
        with closing(filled(trial, values)) as storage:
            child = _context(method).Process(target=_invert, args=(trial, storage))
            child.start()
            _finish(trial, child, f"a {method} child to write to its argument")
            expect_equal(np.array(storage.array), ~values, f"the array after a {method} child wrote to it")
            expect_kept(trial, storage.name, ~values, f"after a {method} child has exited")


@check("storage.pool-argument-is-shared", "safety", needs=["transfer"])
def pool_argument_is_shared(trial: Trial) -> None:
    """Workers of a `Pool` and of a `ProcessPoolExecutor` write to the storage that they are given."""
    for method in _METHODS if trial.full else ["fork"]:
        values = _values(trial)
        with (
            closing(filled(trial, values)) as storage,
            trial.expecting(f"{method} workers to do their tasks"),
        ):
            with _context(method).Pool(1) as pool:
                pool.apply(_invert, (trial, storage))
            expect_equal(np.array(storage.array), ~values, "the array after a Pool worker wrote to it")
            with ProcessPoolExecutor(1, _context(method)) as executor:
                executor.submit(_invert, trial, storage).result()
            expect_equal(np.array(storage.array), values, "the array after an executor's worker wrote to it")


@check("storage.pool-result-outlives-worker", "safety", needs=["transfer"])
def pool_result_outlives_worker(trial: Trial) -> None:
    """A storage that a pool's worker makes and returns arrives whole, and keeps its name when the worker exits."""
    for method in _METHODS if trial.full else ["fork"]:
        arrays = [_values(trial) for _ in range(4)]
        with trial.expecting(f"the storages that {method} workers made to arrive"):
            with _context(method).Pool(2, maxtasksperchild=1) as pool:
                storages = pool.starmap(_make, [(trial, values) for values in arrays[:3]], chunksize=1)
            with ProcessPoolExecutor(1, _context(method)) as executor:
                storages.append(executor.submit(_make, trial, arrays[3]).result())
        for storage, values in zip(storages, arrays, strict=True):
            expect_equal(storage.array, values, "a storage that a worker returned")
            expect_kept(trial, storage.name, values, "after the worker has exited")


@check("storage.transfer-outlives-sender", "safety", needs=["transfer"])
def transfer_outlives_sender(trial: Trial) -> None:
    """A storage on a queue can be received after its sender has exited, and after a sweep."""
    use_private_folder(trial)
    for method in _METHODS if trial.full else _METHODS[:2]:
        values = _values(trial)
        queue = _from_exited_sender(trial, method, values, trial.unique_name())
        sweep_if_claimed(trial)
        with trial.expecting(f"the storage to arrive though its {method} sender has exited"):
            storage = queue.get()
        expect_equal(storage.array, values, "the storage that arrived")


@check("storage.transfer-outlives-handle", "safety", needs=["transfer"])
def transfer_outlives_handle(trial: Trial) -> None:
    """Each message with a storage can be received after the sender and earlier receivers have closed it."""
    values, (ours, theirs) = _values(trial), multiprocessing.Pipe()
    with closing(filled(trial, values)) as storage:
        ours.send(storage)
        ours.send(storage)
    del storage
    for which in ("first", "second"):
        with trial.expecting(f"the {which} message to arrive"), closing(theirs.recv()) as received:
            expect_equal(np.array(received.array), values, f"the storage in the {which} message")
        del received


@check("storage.received-storage-is-removed", "safety", needs=["transfer", "auto_remove"])
def received_storage_is_removed(trial: Trial) -> None:
    """Nothing is left of a storage that was sent once its sender and receiver have closed it."""
    ours, theirs = multiprocessing.Pipe()
    with closing(filled(trial, _values(trial))) as storage:
        name = storage.name
        ours.send(storage)
        theirs.recv().close()
    del storage
    expect_gone(trial, name, "once sender and receiver have closed")


def _never_receive(trial: Trial, link: Link, name: str) -> None:
    _from_exited_sender(trial, "fork", _values(trial), name)


@check("storage.unreceived-storage-is-removed", "safety", needs=["transfer", "auto_remove", "sweep"])
def unreceived_storage_is_removed(trial: Trial) -> None:
    """A storage that was sent but never received is gone once its program has ended and a sweep has run."""
    use_private_folder(trial)
    name = trial.unique_name()
    trial.process(_never_receive, name, fresh=True).result("the program to end")
    trial.impl.sweep()
    expect_gone(trial, name, "of a message that nobody can receive any more")


@check("storage.pickle-never-copies", "safety", needs=["transfer"])
def pickle_never_copies(trial: Trial) -> None:
    """Plain `pickle` never makes a silent copy, whose writes would be lost."""
    values = _values(trial)
    storage = filled(trial, values)
    if (loaded := attempt(lambda: pickle.loads(pickle.dumps(storage)))) is not None:
        _invert(trial, loaded)
        expect(np.array_equal(storage.array, ~values), "a refusal, or the same memory", "it made a copy")


@check("storage.pickle-is-refused", "behaviour", needs=["transfer"])
def pickle_is_refused(trial: Trial) -> None:
    """Plain `pickle` refuses a storage."""
    storage = filled(trial, _values(trial))
    expect_raises(lambda: pickle.dumps(storage), "pickle.dumps to raise")
