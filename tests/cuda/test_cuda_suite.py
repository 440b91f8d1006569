"""`--device cuda`, without a GPU and on the stand-in."""

import json

import numpy as np
import pytest

import stand_in
from commands import tensorbaton
from tensorbaton_conformance.gpu import Gpu
from tensorbaton_conformance.gpu.wrapping import HostView
from tensorbaton_conformance.registry import load_checks

NO_GPU = {**stand_in.environment(), "PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": ""}
GPU_CHECKS = [check.id for check in load_checks() if check.gpu]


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


def test_the_gpu_checks_pass_on_the_stand_in_and_that_is_no_gpu_result(tmp_path):
    chosen = [*GPU_CHECKS, "staging.colocation", "storage.forked-drop-keeps-name"]
    only = [f"--only={id}" for id in chosen]
    ran = tensorbaton(
        tmp_path, "check", "--device=cuda", "--json=results.json", *only, env=stand_in.environment()
    )
    assert ran.status == 0, ran.output
    statuses = {one["id"]: one["status"] for one in ran.document["checks"]}
    assert statuses == dict.fromkeys(chosen, "passed") | {chosen[-1]: "unsupported"}
    assert ran.document["device"] == "stand-in"


def test_a_run_writes_a_file_for_each_contract_and_names_the_card(tmp_path):
    only = ["--only=[se]*.gpu-[ow]*"]  # the engine's check, and the staging map's benchmark
    only += ["--only=staging.gpu-[go]*"]
    ran = tensorbaton(tmp_path, "run", "--device=cuda", "--out=out", *only, env=stand_in.environment())
    assert ran.status == 0, ran.output
    files = {path.stem.rpartition("reference-")[2]: path for path in tmp_path.glob("out/results/*.json")}
    assert sorted(files) == ["bench", "check-engine", "check-staging"]
    assert json.loads(files["bench"].read_text())["machine_info"]["cpu"]["brand_raw"] == "stand-in"
    page = (tmp_path / "out" / "index.html").read_text()
    assert "reference (stand-in)" in page
    assert "reference (cuda" not in page
    assert "engine.gpu-work-is-waited-for" in page
    assert "staging.gpu-get-follows-the-upload" in page


def test_a_host_view_shows_and_changes_the_device_memory_itself(cupy):
    array = cupy.zeros(3, "int32")
    view = HostView(Gpu(0), array)
    tail = view[1:]
    array.fill(2)
    tail += 1
    view[0] = 9
    assert isinstance(view, np.ndarray)
    assert array.get().tolist() == view.tolist() == [9, 3, 3]
