"""Whole programs, by themselves and under the launcher of the installed MPI."""

import subprocess
import sys
from pathlib import Path

import pytest

from tensorbaton_conformance.workers.launcher import launch_command

EXAMPLE = Path(__file__).parents[2] / "examples" / "decentralized_sgd.py"

LAUNCHES = """
import os, pytest, tensorbaton as tb
from mpi4py import MPI

def fail(group):
    if group.rank == 1:
        raise KeyError("the cause")
    group.barrier()

places = tb.launch(lambda group: (group.transport, os.getpid()), 2)
assert places == MPI.COMM_WORLD.allgather(("mpi", os.getpid()))
with pytest.raises(ValueError, match="asked for 3 ranks, but mpirun started 2"):
    tb.launch(fail, 3)
with pytest.raises(KeyError, match="the cause") as caught:
    tb.launch(fail, 2)
assert "raised on rank 1" in str(caught.value.__cause__)
with pytest.raises(TypeError, match="intracommunicator"):
    tb.Group.from_mpi(MPI.COMM_NULL)
with tb.Group.from_mpi(MPI.COMM_SELF) as alone:
    assert (alone.rank, alone.size) == (0, 1)

os.environ["OMPI_COMM_WORLD_SIZE"] = "5"  # as another MPI's launcher would leave it
with pytest.raises(RuntimeError, match="belongs to another MPI"):
    tb.Group.from_mpi()
"""


def output_of(*arguments, ranks=0):
    launcher = [*launch_command(None), "-n", str(ranks)] if ranks else []
    run = subprocess.run([*launcher, sys.executable, *arguments], capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def test_launch_uses_the_ranks_that_mpirun_started():
    output_of("-m", "mpi4py", "-c", LAUNCHES, ranks=2)


@pytest.mark.parametrize("ranks", [0, 4], ids=["alone", "mpirun"])
def test_decentralized_sgd_reaches_the_accuracy_of_one_process(ranks):
    rows = [line.rsplit(maxsplit=2) for line in output_of(EXAMPLE, ranks=ranks).splitlines()[1:]]
    assert [row[0] for row in rows] == ["one process", "all", "halton", "ring", "self"]
    single, *together, apart = [float(row[1]) for row in rows]
    assert single > 0.97
    assert min(together) > single - 0.01
    assert apart < 0.9
    sent = [int(row[2].replace(",", "")) for row in rows[1:4]]
    assert sent == [3 * sent[2], 2 * sent[2], sent[2]]
    assert sent[2] > 0
