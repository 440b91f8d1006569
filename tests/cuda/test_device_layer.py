import subprocess
import sys
import textwrap

import numpy as np
import pytest

import stand_in
import tensorbaton as tb
from tensorbaton import _cuda
from tensorbaton._cuda import driver


def run(program, **options):
    command = [sys.executable, "-c", "import tensorbaton as tb\n" + textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def allocate(kind, device):
    if kind == "staging map":
        tb.StagingMap(["float32"], device=device, name="it").put(0, [1.0])
    else:
        graph = tb.Graph()
        graph.add("relu", graph.add_input("data"))
        tb.CachedOp(graph, {}, device=device, name="it")(data=np.ones(1))


@pytest.mark.parametrize("kind", ["staging map", "cached op"])
def test_a_missing_cupy_is_named(kind, cupy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "cupy", None)
        with pytest.raises(RuntimeError, match=f"{kind} 'it' .* cuda:0: CuPy is not installed.*cuda12"):
            allocate(kind, "cuda")
    allocate(kind, "cuda")


@pytest.mark.parametrize("kind", ["staging map", "cached op"])
def test_a_missing_gpu_is_named(kind, cupy):
    with pytest.raises(RuntimeError, match=f"{kind} 'it' .* cuda:2: the last GPU .* is cuda:1"):
        allocate(kind, "cuda:2")


def test_the_cpu_never_imports_cupy():
    done = run(
        """
        import sys
        with tb.device_scope("cuda:0"):
            tb.StagingMap(["int8"])
        tb.StagingMap(["int8"]).put(0, [1])
        with tb.Engine() as engine:
            engine.push(lambda: None)
        print("cupy" in sys.modules)
        """,
        env=stand_in.environment(),
    )
    assert done.stdout == "False\n", done.stderr


@pytest.mark.parametrize("use", ["tb.StagingMap(['int8'], device='cuda').put(0, [1])", "cupy.zeros(1)"])
def test_use_after_a_fork_is_named_and_the_cpu_still_works(use):
    done = run(
        f"""
        import os, cupy
        {use}
        if not os.fork():
            with tb.Engine() as engine:
                engine.push(lambda: print("ran"))
            tb.StagingMap(["int8"], device="cuda").put(0, [1])
        os.wait()
        """,
        env=stand_in.environment(),
    )
    assert done.stdout == "ran\n"
    assert "forked" in done.stderr.splitlines()[-1]
    assert "'spawn'" in done.stderr.splitlines()[-1]


def test_asking_whether_cuda_has_started_does_not_start_it():
    done = run(
        """
        import cupy
        with tb.Engine() as engine:
            engine.push(lambda: None)
        print(tb.launch(lambda group: cupy.full(1, group.rank).get().item(), 2), cupy._machine.started())
        """,
        env=stand_in.environment(),
    )
    assert done.stdout == "[0, 1] False\n", done.stderr


def test_cuda_counts_as_started_when_another_library_started_it(cupy, monkeypatch):
    assert not driver.cuda_has_started()
    cupy.zeros(1)
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "cupy")
        assert driver.cuda_has_started()


@pytest.mark.parametrize("in_use", [False, True])
def test_work_on_one_gpu_does_not_start_another(cupy, in_use):
    if in_use:
        cupy.zeros(1)
    with tb.Engine(1) as engine:
        for kind in ("staging map", "cached op"):
            allocate(kind, "cuda:1")
            engine.push(lambda kind=kind: allocate(kind, "cuda:1"))
    tb.SharedStorage.create(1, device="cuda:1").close()
    assert cupy._machine.contexts == ({0, 1} if in_use else {1})
    assert cupy.cuda.runtime.getDevice() == (0 if in_use else 1)


def test_an_importer_finishes_its_work_before_it_closes(cupy):
    gpu = _cuda.gpu(tb.Device("cuda", 1), "the test")
    memory = gpu.allocate(4)
    done = run(
        f"""
        from tensorbaton import _cuda
        gpu = _cuda.gpu(tb.Device("cuda", 1), "the test")
        with gpu.current():
            gpu.open({gpu.export(memory)!r}, 4).fill(7)
        """,
        env=stand_in.environment(),
    )
    assert _cuda.to_host(memory, "the test").tolist() == [7] * 4, done.stderr


def test_memory_outside_the_pool_goes_with_its_last_view(cupy):
    gpu = _cuda.gpu(tb.Device("cuda", 0), "the test")
    view = gpu.view(gpu.allocate(16), 4, (2,), np.float32)
    assert len(cupy.cuda.runtime._allocated) == 1
    del view
    assert not cupy.cuda.runtime._allocated
