"""What the reference's storage promises about whole programs: how they start, send and end."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import atexit, multiprocessing, os, signal, sys, threading
import tensorbaton as tb
from tensorbaton import SharedStorage
NAME = sys.argv[1]
PATH = "/dev/shm/" + NAME

def produce(queue):
    with SharedStorage.from_array([1, 2], NAME) as storage:
        queue.put(storage)

def run(context, target, *args):
    child = context.Process(target=target, args=args)
    child.start()
    child.join()

def relay(method, queue):
    run(multiprocessing.get_context(method), produce, queue)

def die_holding():
    storage = SharedStorage.create(2, name=NAME)
    os.kill(os.getpid(), signal.SIGKILL)

def keep_in_a_global():
    global kept
    kept = SharedStorage.create(2, name=NAME)

def keep_in_a_thread():
    def outlast_the_target(storage):
        threading.main_thread().join()
        print(os.path.exists(PATH), flush=True)
    keep_in_a_global()
    threading.Thread(target=outlast_the_target, args=(kept,)).start()

fork = multiprocessing.get_context("fork")
if __name__ == "__main__":
"""


@pytest.fixture
def printed_by(tmp_path):
    """Run a program that must end quietly and leave nothing, and return the words it prints."""

    def run(body):
        name, script = f"test-{os.urandom(8).hex()}", tmp_path / "program.py"
        script.write_text(PRELUDE + textwrap.indent(textwrap.dedent(body), "    "))
        command = [sys.executable, "-W", "ignore::DeprecationWarning", script, name]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        assert not os.path.exists(f"/dev/shm/{name}")
        return done.stdout.split()

    return run


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_grandchilds_storage_survives_both_exits_and_a_sweep(printed_by, method):
    assert printed_by(f"""
        context = multiprocessing.get_context("{method}")
        queue = context.Queue()
        run(context, relay, "{method}", queue)
        tb.sweep()
        with queue.get(timeout=60) as storage:
            print(*storage.array)
        print(os.path.exists(PATH))
        run(context, keep_in_a_global)
        print(os.path.exists(PATH))
    """) == ["1", "2", "False", "False"]


def test_a_parent_that_never_used_a_storage_clears_one_it_never_received(printed_by):
    assert printed_by("run(fork, produce, fork.Queue()); print(os.path.exists(PATH))") == ["True"]


def test_closing_behind_a_full_pipe_loses_nothing(printed_by):
    assert printed_by("""
        queue = fork.Queue()
        queue.put(bytes(2**21))
        with SharedStorage.from_array([1, 2], NAME) as storage:
            queue.put(storage)
        queue.get(timeout=60)
        print(*queue.get(timeout=60).array)
    """) == ["1", "2"]


def test_a_childs_thread_keeps_the_name_after_the_target_returns(printed_by):
    assert printed_by("run(fork, keep_in_a_thread); print(os.path.exists(PATH))") == ["True", "False"]


def test_workers_terminated_at_exit_leave_nothing(printed_by):
    assert printed_by("""
        with SharedStorage.create(2, name=NAME):
            fork.Process(target=signal.pause, daemon=True).start()
        print(os.path.exists(PATH))
    """) == ["True"]


def test_a_killed_holders_name_can_be_created_again_at_once(printed_by):
    assert printed_by("""
        SharedStorage.create(1).close()
        run(fork, die_holding)
        print(SharedStorage.create(5, name=NAME).array.size)
    """) == ["5"]


def test_memory_stays_readable_to_the_end_of_the_exit(printed_by):
    assert printed_by("""
        class Late:
            def __del__(self, write=os.write):
                write(1, self.array.tobytes())
        late = Late()
        late.array = SharedStorage.from_array(memoryview(b"intact"), NAME).array
    """) == ["intact"]


def test_a_full_filesystem_is_swept_before_it_is_reported(printed_by):
    assert printed_by("""
        SharedStorage.create(1).close()
        run(fork, die_holding)
        real = os.fstatvfs
        full = os.statvfs_result((4096, 4096, 100, 0, 0, 9, 9, 9, 0, 255))
        os.fstatvfs = lambda descriptor: full if os.path.exists(PATH) else real(descriptor)
        print(SharedStorage.create(5).array.size, os.path.exists(PATH))
    """) == ["5", "False"]
