"""No way of handing a storage's memory to another process loses a write, or leaves a file."""

import fcntl
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import tensorbaton as tb
from commands import until
from tensorbaton._storage import folder

WAIT = 60
FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

VIEWS = {
    "array": lambda array: array,
    "reversed": lambda array: array[::-2, 1:].T,
    "other dtype": lambda array: array[1].view("int8"),
    "one element": lambda array: array[2, 1, ...],
    "strided by hand": lambda array: np.lib.stride_tricks.as_strided(array[1], (2,), (12,)),
    "through a buffer": lambda array: np.frombuffer(memoryview(array), "float32", 2, 4),
}


def through_a_pipe(value):
    reader, writer = multiprocessing.Pipe(duplex=False)
    with reader, writer:
        writer.send(value)
        return reader.recv()


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_an_array_on_a_storage_travels_by_reference(view):
    with tb.SharedStorage.create((4, 3)) as storage:
        through_a_pipe(view(storage.array))[...] = 1
        view(wanted := np.zeros((4, 3), "float32"))[...] = 1
        assert storage.array.tolist() == wanted.tolist()
    assert not os.path.exists(storage.path)


def test_other_arrays_still_travel_by_value_and_a_read_only_view_stays_so(tmp_path):
    (tmp_path / "file").write_bytes(bytes(4))
    with (
        tb.SharedStorage.create(1) as storage,
        tb.SharedStorage.map_file(tmp_path / "file", "f4", shared=False) as own,
    ):
        for array in (storage.array.copy(), own.array):
            through_a_pipe(array)[...] = 1
            assert array == 0
        assert not through_a_pipe(np.broadcast_to(storage.array, 3)).flags.writeable


def fill(storage, _ballast):
    storage.array[:] = 1


@pytest.mark.parametrize("ballast", [b"", bytes(100_000)], ids=["small", "fills the pipe"])
@pytest.mark.parametrize("kind", ["pool", "executor"])
def test_a_handle_may_be_closed_as_soon_as_a_pool_has_it(kind, ballast):
    with FORK.Pool(1) if kind == "pool" else ProcessPoolExecutor(1, FORK) as pool:
        start = (
            pool.apply_async
            if kind == "pool"
            else lambda function, arguments: pool.submit(function, *arguments)
        )
        start(int, ())  # an executor forks now, and would hold what exists
        tasks, arrays = [], []
        for _ in range(30):
            with tb.SharedStorage.create(1) as storage:
                tasks.append(start(fill, (storage, ballast)))
                arrays.append(storage.array)
        for task in tasks:
            task.get(WAIT) if kind == "pool" else task.result(WAIT)
    assert np.concatenate(arrays).tolist() == [1] * 30


JOBLIB = """
import {}
def fill(storage, view):
    storage.array[0] = view[:] = 1
    return storage.view(1, offset=3)
if __name__ == "__main__":
    for backend in ("loky", "multiprocessing"):
        with tensorbaton.SharedStorage.create(400_000) as storage:
            job = joblib.delayed(fill)(storage, storage.array[:3:-1])
            joblib.Parallel(2, backend=backend)([job])[0][:] = 2
            print(storage.array[:5].tolist())
"""


@pytest.mark.parametrize("imports", ["joblib, tensorbaton", "tensorbaton, joblib"])
def test_joblibs_workers_share_handles_and_views(tmp_path, imports):
    (tmp_path / "job.py").write_text(JOBLIB.format(imports))
    done = subprocess.run([sys.executable, tmp_path / "job.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout == "[1.0, 0.0, 0.0, 2.0, 1.0]\n" * 2, done.stderr


@pytest.mark.parametrize("kind", ["Queue", "SimpleQueue"])
def test_what_was_sent_down_a_queue_goes_with_the_queue_and_no_sooner(kind):
    queue = getattr(FORK, kind)()
    with tb.SharedStorage.create(1) as storage:
        queue.put(storage)
    path = storage.path
    del storage
    tb.sweep()
    assert os.path.exists(path)
    queue.close()
    if kind == "Queue":
        queue.join_thread()
    tb.sweep()
    until(lambda: not os.path.exists(path), "the name to go")  # another program's sweep may have come first


def test_a_removal_that_has_stopped_half_way_blocks_nobody_for_long(monkeypatch):
    monkeypatch.setattr(folder, "_REMOVAL_SECONDS", 0.01)
    path = folder.path_of(name := f"stopped-{os.urandom(8).hex()}")
    with folder.opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.fchmod(descriptor, 0o1600)
        with pytest.raises(FileNotFoundError, match="has stopped"):
            tb.SharedStorage.attach(name, "int8")
        with pytest.raises(FileExistsError):
            tb.SharedStorage.create(1, name=name)
    tb.SharedStorage.create(1, name=name).close()


def test_the_name_goes_at_once_while_another_thread_starts_programs():
    starter = threading.Thread(target=lambda: [subprocess.run("true", timeout=WAIT) for _ in range(300)])
    starter.start()
    left = []
    while starter.is_alive():
        (storage := tb.SharedStorage.create(1000)).close()
        left += filter(os.path.exists, [storage.path])
    assert not any(
        map(os.path.exists, left)
    )  # looked at again, as another program's sweep may have been at it
