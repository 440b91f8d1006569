"""What a newcomer does with the manual, in a clean environment outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@example.org"]


def sample(page, number=0):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)[number]


def commit_all(folder):
    for arguments in (["init", "-q"], ["add", "-A"], [*IDENTITY, "commit", "-qm", "All of it"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, timeout=60)


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source, venv = folder / "source", folder / "my venv"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True, timeout=60).split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    if request.param == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "-o", folder / "dist", source], check=True, timeout=600
        )
        requirement = f"{next(folder.glob('dist/*.whl'))}[mpi]"
    else:
        commit_all(source)
        requirement = f"tensorbaton[mpi] @ git+file://localhost{source}"  # older pips insist on a host
    subprocess.run([sys.executable, "-m", "venv", venv], check=True, timeout=300)
    subprocess.run([venv / "bin" / "pip", "install", "-q", requirement, "mpich"], check=True, timeout=900)
    shutil.rmtree(source)
    return {**os.environ, "PATH": f"{venv / 'bin'}{os.pathsep}{os.defpath}", "VIRTUAL_ENV": str(venv)}


@pytest.fixture
def shell(environment, tmp_path):
    def run(command, status=0):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_first_command_writes_a_report(shell, tmp_path):
    shell("tensorbaton run --only storage")
    page = (tmp_path / "tensorbaton-report" / "index.html").read_text()
    assert "stdlib" in page
    assert "storage.hand-over" in page


def test_the_readmes_race_is_found_and_replayed(shell, tmp_path):
    (tmp_path / "test_log.py").write_text(
        re.findall(r"^```py\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[0]
    )
    told = shell("pytest", status=1)
    assert ">> stopped before" in shell(re.findall(r"Replay: +(.*)", told)[0], status=1)


def test_a_slowdown_is_gated_and_published(shell, tmp_path):
    code = tmp_path / "shop.py"
    code.write_text("def total(prices):\n    return sum(prices)\n")
    test = sample("docs/guides/gate.md").replace("sorted", "total").replace("== [1, 2, 3]", "== 6")
    (tmp_path / "test_speed.py").write_text(f"from shop import total\n{test}")
    commit_all(tmp_path)
    code.write_text("def total(prices):\n    return sum(map(int, map(str, prices)))\n")
    assert "total (shop.py:1)" in shell("tensorbaton gate HEAD", status=1)
    shell("mkdir -p results && pytest --junitxml results/tests.xml --benchmark-json results/bench.json")
    shell("tensorbaton record results")
    shell("tensorbaton report tensorbaton-history")
    assert "test_sorting" in (tmp_path / "tensorbaton-report" / "index.html").read_text()


def test_a_race_is_found_and_mended_and_then_speed_is_gated(shell, tmp_path):
    buffer = tmp_path / "buffer.py"
    buffer.write_text(sample("docs/guides/checking.md"))
    told = shell("tensorbaton check --impl buffer.py", status=1)
    assert "pop from an empty deque" in told
    shell(re.findall(r"Rerun: +(.*)", told)[0], status=1)

    buffer.write_text(buffer.read_text().replace("if not self.entries", "while not self.entries"))
    shell("tensorbaton check --impl buffer.py")

    commit_all(tmp_path)
    buffer.write_text(
        buffer.read_text().replace(
            "self.entries.popleft()", "self.entries.popleft()[: 2 + len([*range(9999)])]"
        )
    )
    told = shell("tensorbaton bench --impl buffer.py --only staging.put-get --against-ref HEAD", status=1)
    assert re.search(r"staging.put-get\[size=16\] +slower", told)


def test_an_inference_service_moves_onto_the_library(shell, tmp_path):
    shutil.copy(Path(__file__).with_name("service.py"), tmp_path)
    assert shell("python service.py").strip() == "64 requests served, in order and right"


@pytest.mark.parametrize("launcher", ["", "mpirun -n 4"])
def test_an_mpi_program_is_tested_and_timed(shell, tmp_path, launcher):
    (tmp_path / "test_results.py").write_text(sample("docs/guides/mpi-tests.md"))
    assert " 5 passed " in shell(f"{launcher} python -m pytest --benchmark-json=speed.json")
    timed = json.loads((tmp_path / "speed.json").read_text())["benchmarks"]
    assert [case["extra_info"]["ranks"] for case in timed] == [2, 4]
    assert "2 cases" in shell("tensorbaton compare speed.json speed.json")
