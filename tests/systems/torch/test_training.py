"""`launch` and segments beside real PyTorch."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import tensorbaton as tb
import torch_training as example

BIN = Path(sys.executable).parent
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def with_ddp(group, folder):
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", rank=group.rank, world_size=group.size
    )
    model, optimiser = example.new_model()
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    with parallel.join(divide_by_initial_world_size=False):
        for inputs, targets in example.batches_of(group.rank):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(parallel(inputs), targets).backward()
            optimiser.step()
    torch.distributed.destroy_process_group()
    return model.state_dict()


def test_unequal_data_reaches_the_parameters_that_ddp_does(tmp_path):
    ours, theirs = (
        tb.launch(example.train, 3, "all", timeout=200),
        tb.launch(with_ddp, 3, tmp_path, timeout=200),
    )
    for state in ours:
        torch.testing.assert_close(state, theirs[0], rtol=1e-3, atol=1e-4)


def losses(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return [float(line.split()[-1]) for line in done.stdout.splitlines()]


def test_the_example_runs_unchanged_under_each_launcher():
    (alone,) = losses(sys.executable, example.__file__)
    assert alone < 0.2
    assert losses(BIN / "torchrun", "--standalone", "--nproc-per-node=2", example.__file__) == [alone] * 2
    assert losses(BIN / "mpiexec", "-n", "2", sys.executable, example.__file__) == [alone] * 2
    assert losses(sys.executable, example.__file__, "--ring", "--ranks=3")[0] < 0.5


@pytest.mark.parametrize("start_method", [None, "spawn"])
def test_ranks_compute_after_the_parent_has_and_each_has_its_own_tensors(start_method):
    def work(group):
        torch.set_num_threads(2)
        ones.add_(group.rank)
        shared[group.rank] = 1
        group.barrier()
        return {"product": (ones @ ones).relu()}

    torch.set_num_threads(2)
    ones, shared = torch.ones(512, 512), torch.zeros(2).share_memory_()
    assert (ones @ ones).relu().mean() == 512
    results = tb.launch(work, 2, timeout=200, start_method=start_method)
    assert [result["product"].mean() for result in results] == [512, 2048]
    assert (ones.mean(), shared.tolist()) == (1, [1, 1])


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_parameters_are_averaged_in_place(dtype):
    def average(group):
        parameters = list(torch.nn.Linear(3, 2).to(getattr(torch, dtype)).parameters())
        for parameter in parameters:
            torch.nn.init.constant_(parameter, (1, 5)[group.rank])
        with group.add_segment(0, 8, dtype) as segment:
            segment.exchange(parameters, parameters, (30, 10)[group.rank])
        return torch.cat([parameter.flatten() for parameter in parameters]).tolist()

    assert tb.launch(average, 2, timeout=200) == [[2] * 8] * 2
