"""The workflows hold no logic, so running their commands tests them."""

import re
import shlex
import string
import subprocess
from pathlib import Path

import pytest
import typer
from sample_runs import bench_run, check_run, our_timing, save
from stored_commands import tensorbaton

from tensorbaton_ci.cli import app

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("workflow", [".github/workflows/ci.yml", ".gitlab-ci.yml"])
def test_two_pipelines_build_one_history(tmp_path, workflow):
    origin = tmp_path / "origin"
    subprocess.run(["git", "init", "-q", "--bare", origin], check=True, timeout=60)
    variables = {
        "GITHUB_STEP_SUMMARY": "step.md",
        "HISTORY_REMOTE": origin,
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": "0",
    }
    lines = re.findall(r"\btensorbaton (.+)", (ROOT / workflow).read_text())
    commands = [shlex.split(string.Template(line).substitute(variables)) for line in lines]
    assert [name for name, *_ in commands] == ["bench", "run", "record", "report", "export"]

    # The first two take minutes and have their own tests; here they only have to parse.
    parsers = typer.main.get_command(app).commands
    gate, run = (parsers[name].make_context(name, arguments).params for name, *arguments in commands[:2])
    assert gate["against_ref"]

    for number in range(2):
        job = tmp_path / f"job {number}"
        subprocess.run(["git", "clone", "-q", origin, job], check=True, capture_output=True, timeout=60)
        save(job / run["out"] / "results" / "bench.json", bench_run([our_timing("a.b", 1)], number))
        save(job / run["out"] / "results" / "check.json", check_run({"a.c": "failed"}, number))
        for command in commands[2:]:
            status, output = tensorbaton(*command, cwd=job)
            assert status == 0, output
    assert "2 check runs and 2 benchmark runs" in (job / "public" / "index.html").read_text("utf-8")


@pytest.mark.parametrize("workflow", ["github.yml", "gitlab.yml"])
def test_the_commands_that_users_copy_parse(workflow):
    """`tests/systems/workflows` runs them."""
    text = (ROOT / "examples" / "workflows" / workflow).read_text()
    commands = [shlex.split(line) for line in re.findall(r"(?m)^ *(?:- |run: )?tensorbaton ([^|\n]+)", text)]
    parsers = typer.main.get_command(app).commands
    parsed = {name: parsers[name].make_context(name, arguments).params for name, *arguments in commands}
    assert parsed.keys() >= {"gate", "record", "report"}
    assert parsed["record"]["complete"]
