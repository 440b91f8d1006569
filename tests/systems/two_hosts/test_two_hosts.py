"""Segments between two hosts, on the MPI whose launcher is MPIEXEC."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LARGE_BYTES = 4 * 8_388_700


@pytest.fixture
def run(tmp_path):
    def run(scenario, per_host=1, settings=()):
        program = ["env", *settings, sys.executable, "-W", "error", "-m", "mpi4py", HERE / "scenarios.py"]
        command = [HERE / "on_two_hosts", "-n", str(per_host), *program, scenario, tmp_path]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=280)

    return run


def link_bytes(finished):
    """Of a run that must have succeeded, in silence: from the first host to the second, and back."""
    counters = re.fullmatch(r"link bytes: a to b (\d+), b to a (\d+)\n", finished.stdout + finished.stderr)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert counters, finished.stdout + finished.stderr
    return int(counters[1]), int(counters[2])


def test_each_message_crosses_the_link_once(run):
    for crossed in link_bytes(run("large_rounds")):
        assert 3 * LARGE_BYTES < crossed < 4 * LARGE_BYTES


def test_ranks_that_share_a_host_do_not_use_the_link(run):
    assert max(link_bytes(run("within_hosts", per_host=2))) < LARGE_BYTES / 10


def test_every_sync_mode_with_near_and_far_neighbours(run):
    assert min(link_bytes(run("every_sync_mode", per_host=2))) > 0


@pytest.mark.parametrize("scenario", ["busy_sender", "busy_receiver", "never_closed", "finalized"])
def test_delivery_needs_no_further_call(run, scenario):
    assert link_bytes(run(scenario))[0] > LARGE_BYTES


@pytest.mark.parametrize("scenario", ["never_torn", "faults"])
def test_safety(run, scenario):
    assert min(link_bytes(run(scenario))) > 0


def test_a_message_above_2_gib(run):
    assert link_bytes(run("above_2_gib"))[0] > 2**31


def test_a_thread_level_too_low_is_refused_with_the_remedy(run):
    finished = run("faults", settings=["MPI4PY_RC_THREAD_LEVEL=serialized"])
    assert finished.returncode
    assert "needs MPI_THREAD_MULTIPLE" in finished.stderr
