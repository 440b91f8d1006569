"""The workflows that users copy, run line by line on a sample project whose remote is a local folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from tensorbaton_ci.attention import needing_attention
from tensorbaton_ci.overview import read_overview

ROOT = Path(__file__).parents[3]
NO_COMMIT = "0" * 40

PYPROJECT = """
[project]
name = "batchfeed"
version = "1"
optional-dependencies.test = ["tensorbaton @ {wheel}"]
"""
CODE = """
def total(count):
    return sum(range(count * {work})) and count

def size(batch):
    return len(batch) + {fault}
"""
TESTS = """
from batchfeed import size, total

def test_size():
    assert size([1, 2]) == 2

def test_total(benchmark):
    assert benchmark(total, 1000) == 1000
"""


class Job(NamedTuple):
    passed: bool
    folder: Path
    log: str


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(
        ["git", *identity, "-C", folder, *arguments], text=True, timeout=60
    ).strip()


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True, timeout=300)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, since a build leaves files beside its sources."""
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(
        ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info")
    )
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, source]
    subprocess.run(command, check=True, timeout=600)
    return next(folder.glob("*.whl")).as_uri()


def bash(script, folder, variables):
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=900)
    return done.returncode == 0, done.stdout + done.stderr


def github(folder, variables, origin, before, is_request):
    """Knows only the expressions that the workflow uses, so a new one fails here."""
    conditions = {
        "${{ !cancelled() }}": True,
        "${{ !cancelled() && github.event_name == 'push' }}": not is_request,
    }
    values = {"${{ github.event_name == 'push' && github.event.before || 'HEAD^1' }}": before}
    if is_request:
        values = dict.fromkeys(values, "HEAD^1")
        head = git(folder, "rev-parse", "HEAD")
        git(folder, "checkout", "-q", before)
        git(folder, "merge", "-q", "--no-ff", "-m", "Merge", head)
    workflow = yaml.safe_load((ROOT / "examples/workflows/github.yml").read_text())
    passed, log = True, ""
    for step in workflow["jobs"]["test"]["steps"]:
        if "run" in step and (conditions[step["if"]] if "if" in step else passed):
            own = {name: values[value] for name, value in step.get("env", {}).items()}
            well, output = bash(
                step["run"], folder, variables | own | {"GITHUB_STEP_SUMMARY": f"{folder}.md"}
            )
            passed, log = passed and well, log + output
    assert "## Needs attention" in Path(f"{folder}.md").read_text(), log
    return Job(passed, folder, log)


def gitlab(folder, variables, origin, before, is_request):
    variables = variables | {
        "CI_DEFAULT_BRANCH": "main",
        "CI_COMMIT_BEFORE_SHA": NO_COMMIT if is_request else before,
        "CI_SERVER_PROTOCOL": "file",
        "CI_SERVER_FQDN": "server",
        "CI_PROJECT_PATH": "batchfeed",
        "HISTORY_TOKEN": "token",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{origin}.insteadOf",
        "GIT_CONFIG_VALUE_0": "file://history:token@server/batchfeed.git",
    }
    variables |= {"CI_MERGE_REQUEST_DIFF_BASE_SHA": before} if is_request else {"CI_COMMIT_BRANCH": "main"}
    workflow = yaml.safe_load((ROOT / "examples/workflows/gitlab.yml").read_text())
    passed, log = bash("\n".join(workflow["test"]["script"]), folder, variables)
    assert all((folder / name).exists() for name in workflow["test"]["artifacts"]["reports"]["junit"]), log
    if not is_request:
        assert bash("\n".join(workflow["publish"]["script"]), folder, variables)[0], log
    return Job(passed, folder, log)


@pytest.mark.timeout(3000)
@pytest.mark.parametrize("service", [github, gitlab])
def test_a_project_is_tested_gated_recorded_and_shown(tmp_path, venv, wheel, service):
    origin, work = tmp_path / "origin.git", tmp_path / "work"
    git(tmp_path, "init", "-q", "--bare", "-b", "main", origin)
    git(tmp_path, "init", "-q", "-b", "main", work)
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("CI_", "PYTHONPATH"))}
    variables["PATH"] = f"{venv / 'bin'}{os.pathsep}{os.defpath}"

    def commit(work_factor, fault):
        files = {"pyproject.toml": PYPROJECT.format(wheel=wheel), "tests/test_feed.py": TESTS}
        for name, text in (files | {"src/batchfeed.py": CODE.format(work=work_factor, fault=fault)}).items():
            (work / name).parent.mkdir(exist_ok=True)
            (work / name).write_text(text)
        git(work, "add", ".")
        git(work, "commit", "-qm", "Change")
        return git(work, "rev-parse", "HEAD")

    def pipeline(name, before, is_request=False):
        branch = "change" if is_request else "main"
        git(work, "push", "-q", origin, f"HEAD:refs/heads/{branch}")
        git(tmp_path, "clone", "-q", "-b", branch, origin, name)
        return service(tmp_path / name, variables, origin, before, is_request)

    def summary(job):
        page = (job.folder / "tensorbaton-report" / "index.html").read_text()
        assert "<h1>batchfeed</h1>" in page
        items = needing_attention(read_overview([job.folder / "tensorbaton-history"]))
        assert all(item.title in page for item in items)
        runs = re.search(r"(\d+) test runs? and\s+(\d+) benchmark run", page).groups()
        return runs, [(item.kind, item.title) for item in items if item.kind.is_severe]

    first = commit(1, 0)
    job = pipeline("first push", NO_COMMIT)
    assert (job.passed, summary(job)) == (True, (("1", "1"), [])), job.log

    second = commit(10, 1)
    recorded = git(origin, "rev-parse", "benchmark-history")
    job = pipeline("request", first, is_request=True)
    assert not job.passed
    assert re.search(r"test_total +slower", job.log), job.log
    assert git(origin, "rev-parse", "benchmark-history") == recorded

    job = pipeline("merged anyway", first)
    problems = [("new failure", "tests.test_feed::test_size"), ("slower", "tests/test_feed.py::test_total")]
    assert (job.passed, summary(job)) == (False, (("2", "2"), problems)), job.log

    commit(1, 0)
    job = pipeline("mended", second)
    assert (job.passed, summary(job)[0]) == (True, ("3", "3")), job.log
    assert problems[0] not in summary(job)[1]
