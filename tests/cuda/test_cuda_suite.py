"""`--device cuda` and ci/gpu.py, without a GPU and on the stand-in."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import stand_in
from commands import tensorbaton
from tensorbaton_conformance.harness.placed import Window
from tensorbaton_conformance.harness.registry import load_checks

CI = Path(__file__).parents[2] / "ci"
NO_GPU = {**stand_in.environment(), "PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": ""}
GPU_CHECKS = [check.id for check in load_checks() if check.gpu]

# As on a machine that has pytest and CuPy alone. The substitutes for two more go first on the path.
BARE = """
import sys
for name in "tomlkit hypothesis typer rich pytest_benchmark xdist jinja2 plotly".split():
    sys.modules[name] = None
"""


@pytest.mark.parametrize("command", ["check", "bench"])
def test_without_a_gpu_the_run_is_broken_and_says_what_is_missing(tmp_path, command):
    ran = tensorbaton(tmp_path, command, "--only", "staging", "--device", "cuda", env=NO_GPU)
    assert ran.status == 2
    assert "this run cannot allocate on cuda:0: " in " ".join(ran.output.split())
    assert "Traceback" not in ran.output


def test_on_the_cpu_the_gpu_checks_are_not_run(tmp_path):
    ran = tensorbaton(tmp_path, "check", "--only", "*.gpu-*", "--json", "results.json")
    assert {one["id"]: one["status"] for one in ran.document["checks"]} == dict.fromkeys(
        GPU_CHECKS, "not-run"
    )


def test_the_script_needs_no_other_package_and_the_stand_in_is_no_gpu_result(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BARE)
    environment = {**stand_in.environment(), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment["PYTHONPATH"] += f":{tmp_path}:{CI / 'gpu_machine'}"
    chosen = [
        *GPU_CHECKS,
        "staging.colocation",
        "storage.forked-drop-keeps-name",
        "staging.sequences-lose-nothing",
    ]
    only = [f"--only={id}" for id in [*chosen, "staging.put-get[size=16]"]]
    done = subprocess.run(
        [sys.executable, CI / "gpu.py", "--out", tmp_path / "out", *only],
        env=environment,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    checks, timings = (
        json.loads((tmp_path / "out" / f"gpu-{kind}.json").read_text()) for kind in ("check", "bench")
    )
    statuses = ["passed"] * (len(GPU_CHECKS) + 1) + ["unsupported", "not-run"]
    assert {one["id"]: one["status"] for one in checks["checks"]} == dict(zip(chosen, statuses, strict=True))
    assert checks["device"] == timings["benchmarks"][0]["extra_info"]["device"] == "stand-in"
    assert tensorbaton(tmp_path, "report", "out", "--out", "page").status == 0
    page = (tmp_path / "page" / "index.html").read_text()
    assert "reference (stand-in)" in page
    assert "reference (cuda" not in page


def test_a_window_shows_and_changes_the_device_memory_itself(cupy):
    array = cupy.zeros(3, "int32")
    window = Window(array)
    tail = window[1:]
    array.fill(2)
    tail += 1
    window[0] = 9
    assert isinstance(window, np.ndarray)
    assert array.get().tolist() == window.tolist() == [9, 3, 3]


def test_the_substitute_for_psutil_agrees_with_it():
    spec = importlib.util.spec_from_file_location("substitute", CI / "gpu_machine" / "psutil.py")
    substitute = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(substitute)
    with subprocess.Popen(["sh", "-c", "exec 3<&0; cat <&3 & echo; wait"], stdin=-1, stdout=-1) as shell:
        shell.stdout.readline()
        ours, theirs = substitute.Process(shell.pid), psutil.Process(shell.pid)
        assert [one.pid for one in ours.children()] == [one.pid for one in theirs.children()] != []
        assert {ours, *ours.children()} <= set(substitute.Process().children(recursive=True))
        assert {ours, substitute.Process()} <= set(substitute.process_iter())
        assert (ours.num_threads(), ours.num_fds()) == (theirs.num_threads(), theirs.num_fds())
        assert ours.memory_info().vms == theirs.memory_info().vms
        with pytest.raises(substitute.TimeoutExpired):
            ours.wait(0)
        ours.kill()
        assert ours.wait(60) == -9
        with pytest.raises(substitute.NoSuchProcess):
            ours.status()
