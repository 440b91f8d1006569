import multiprocessing
import operator
import os
import signal
import subprocess
import sys
import threading
import traceback

import numpy as np
import psutil
import pytest

import tensorbaton as tb
from tensorbaton._segments import launching, processes


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_closures_and_large_results():
    scale = 3
    results = tb.launch(lambda group, size: np.full(size, scale * group.rank), 3, 1_000_000)
    assert [(len(result), result[-1]) for result in results] == [(1_000_000, 3 * rank) for rank in range(3)]


def test_storage_travels_in_and_out_by_reference():
    def rank(group, given):
        given.array[group.rank] = 1 + group.rank
        return tb.SharedStorage.from_array(given.array[group.rank :][:1])

    with tb.SharedStorage.create(2) as given:
        for number, made in enumerate(tb.launch(rank, 2, given)):
            with made:
                assert made.array[0] == given.array[number] == 1 + number


def test_the_cause_is_raised_and_not_the_losses_it_led_to():
    def failing_function(group):
        with group.add_segment(0, 1) as segment:
            if group.rank == 2:
                raise KeyError("the cause")
            segment.reduce()

    with pytest.raises(KeyError, match="the cause") as caught:
        tb.launch(failing_function, 3)
    text = "".join(traceback.format_exception(caught.value))
    assert "raised on rank 2" in text
    assert "in failing_function" in text


class Unrebuildable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


@pytest.mark.parametrize(
    "error", [Unrebuildable("odd", 1), ValueError("odd", threading.Lock()), SystemExit("odd")]
)
def test_an_exception_that_cannot_be_raised_here_is_still_reported(error):
    def rank(group):
        raise error

    with pytest.raises(RuntimeError, match=rf"rank 0 raised {type(error).__name__}\('odd"):
        tb.launch(rank, 1)


def test_a_result_that_cannot_be_sent_is_an_error():
    with pytest.raises(TypeError, match="pickle"):
        tb.launch(lambda group: threading.Lock(), 1)


def test_a_silent_exit_is_a_loss():
    with pytest.raises(tb.PeerLost, match=r"rank 0 .* exited with 0"):
        tb.launch(lambda group: os._exit(0), 1)


def test_a_rank_that_ignores_the_timeout_and_the_interrupt_is_killed(monkeypatch):
    def rank(group):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Event().wait()

    monkeypatch.setattr(processes, "_GRACE_SECONDS", 0.1)
    with pytest.raises(TimeoutError, match=r"(?s)rank 0 to finish.*rank 0 did not stop"):
        tb.launch(rank, 1, timeout=0.2)


def test_a_timeout_holds_for_a_stopped_rank_and_shows_where_it_was():
    def stops_itself(group):
        while True:
            os.kill(os.getpid(), signal.SIGSTOP)

    with pytest.raises(TimeoutError, match=r"(?s)rank 0 was at:.* in stops_itself"):
        tb.launch(stops_itself, 1, timeout=1)


def test_by_default_each_wait_is_bounded_and_the_run_is_not(monkeypatch):
    monkeypatch.setattr(launching, "run_ranks", lambda *arguments: (arguments[3], arguments[4].timeout))
    limits = [tb.launch(id, 1, **options) for options in ({}, {"timeout": 7}, {"timeout": None})]
    assert limits == [(300, None), (7, 7), (None, None)]


def test_work_that_outlasts_the_function_is_waited_for(tmp_path, monkeypatch):
    def save(number):
        threading.Event().wait(0.5)  # a slow disk
        (tmp_path / str(number)).touch()

    def rank(group):
        if group.rank:
            threading.Thread(target=save, args=(1,)).start()
        else:
            tb.Engine().push(lambda: save(0))

    monkeypatch.setattr(processes, "_GRACE_SECONDS", 0.01)
    tb.launch(rank, 2)
    assert sorted(os.listdir(tmp_path)) == ["0", "1"]


def test_a_rank_that_dies_after_its_result_is_an_error():
    def rank(group):
        threading.Thread(target=lambda: (threading.main_thread().join(), os._exit(3))).start()

    with pytest.raises(tb.PeerLost, match="after its function had returned: it exited with 3"):
        tb.launch(rank, 1)


@pytest.mark.parametrize(
    ("arguments", "options"), [((None, 2), {}), ((id, 0), {}), ((id, 1), {"start_method": "x"})]
)
def test_bad_arguments_are_refused(arguments, options):
    with pytest.raises((TypeError, ValueError)):
        tb.launch(*arguments, **options)


def test_ranks_can_be_spawned():
    program = """
import multiprocessing, tensorbaton as tb
class Result(int): ...
queue, scale = multiprocessing.get_context("spawn").SimpleQueue(), 3
rank = lambda group, large: queue.put(len(large)) or Result(scale * group.rank)
results = tb.launch(rank, 2, bytes(10**6), start_method="spawn")
assert (results, type(results[0]), queue.get()) == ([0, 3], Result, 10**6)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_worker_of_a_pool_can_launch():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(tb.launch, (operator.attrgetter("rank"), 2)) == [0, 1]


TASK = """
import tensorbaton as tb
def average(group):
    with group.add_segment(0, 1) as segment:
        return group.rank, segment.exchange([group.rank])[2].item()
with tb.Group.from_env(60) as group:
    print(average(group), tb.launch(average, 2, timeout=60))
"""
TORCHRUN = "RANK={rank} WORLD_SIZE={size} LOCAL_WORLD_SIZE={local} TORCHELASTIC_RUN_ID={job} MASTER_PORT=1"
SRUN = "SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS={size} SLURM_STEP_NUM_NODES=1 SLURM_JOB_ID={job}"


def run_tasks(variables, size, local):
    job, tasks = os.urandom(8).hex(), []
    for rank in range(local):
        pairs = variables.format(rank=rank, size=size, local=local, job=job).split()
        given = dict(pair.split("=") for pair in pairs)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        tasks.append(subprocess.Popen([sys.executable, "-c", TASK], env=os.environ | given, **output))
    return [task.communicate(timeout=120)[0].splitlines()[-1] for task in tasks]


@pytest.mark.parametrize("variables", [TORCHRUN, SRUN], ids=["torchrun", "srun"])
def test_the_tasks_of_a_launcher_make_one_group(variables):
    assert run_tasks(variables, 2, 2) == [f"({rank}, 0.5) [(0, 0.5), (1, 0.5)]" for rank in range(2)]


@pytest.mark.parametrize("variables", ["", TORCHRUN, SRUN + " PMI_SIZE=1 PMI_RANK=0"])
def test_one_task_is_no_launcher(variables):
    assert run_tasks(variables, 1, 1) == ["(0, 0.0) [(0, 0.5), (1, 0.5)]"]


def test_a_torchrun_job_across_hosts_is_refused():
    assert "of which 1 are on this host" in run_tasks(TORCHRUN, 2, 1)[0]


WAITING_RANKS = """
import os, signal, tensorbaton as tb

def rank(group):
    segment = group.add_segment(0, 1000)
    group.barrier()
    os.write(1, b"+")
    segment.reduce()

signal.signal(signal.SIGINT, signal.default_int_handler)
tb.launch(rank, 2)
"""


@pytest.mark.parametrize(
    ("kill", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_the_ranks_end_with_their_parent(kill, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WAITING_RANKS], start_new_session=True, **pipes) as parent:
        assert parent.stdout.read(2) == b"++"
        kill(parent.pid, number)
        _, errors = parent.communicate(timeout=60)  # the ranks hold these pipes open as long as they live
    assert parent.returncode == -number
    assert errors.count(b"Traceback") == (number == signal.SIGINT)
