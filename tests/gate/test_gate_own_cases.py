"""The gate, end to end. The implementations keep the clock themselves, so no verdict depends on real time."""

import os
import subprocess

import pytest

from commands import SCOPES, tensorbaton

CLOCKED = (
    SCOPES
    + """
import time

_now = 0.0
_plain = name_scope
time.perf_counter = lambda: _now

def name_scope(prefix):
    global _now
    _now += COST * 1e-3
    return _plain(prefix)
"""
)


def costing(cost):
    return f"COST = {cost}\n{CLOCKED}"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True, timeout=60)


@pytest.fixture
def project(tmp_path):
    """A package under src/, found as an editable install is, and a thin adapter beside it."""
    root = tmp_path / "my project"
    (root / "src" / "fast").mkdir(parents=True)
    (root / "src" / "fast" / "__init__.py").write_text("from .scopes import *\n")
    (root / "src" / "fast" / "scopes.py").write_text(costing(1))
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "first")
    (root / "adapter.py").write_text("from fast import current_name_scope, name_scope\n")
    return root


def gate(root, impl, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(root / "src")}
    return tensorbaton(root, "bench", "--impl", impl, "--only", "scopes", *arguments, env=environment)


def test_the_old_side_runs_the_old_code_through_a_new_adapter(project):
    (project / "src" / "fast" / "scopes.py").write_text(costing(1.15))
    before = git(project, "status", "--porcelain", "--ignored"), git(project, "worktree", "list")
    ran = gate(project, "adapter.py", "--against-ref", "HEAD")
    assert ran.status == 1, ran.output
    assert "+15.0%" in ran.output
    old, new = ran.output.splitlines()[:2]
    assert old.endswith("/src/fast")
    assert str(project) not in old
    assert new.endswith(str(project / "src" / "fast"))
    assert (git(project, "status", "--porcelain", "--ignored"), git(project, "worktree", "list")) == before


def test_unchanged_code_passes_and_its_file_can_be_read_back(project):
    ran = gate(project, "fast", "--against-ref", "HEAD", "--json", "results.json")
    assert ran.status == 0, ran.output
    [case] = ran.document["benchmarks"]
    assert case["extra_info"]["gate"]["verdict"] == "same"
    assert case["stats"]["median"] == pytest.approx(1e-3)
    (project / "results.json").rename(project / "kept.json")
    assert tensorbaton(project, "compare", "kept.json", "kept.json").status == 0


def test_a_case_that_now_gives_a_wrong_result_fails(project):
    (project / "src" / "fast" / "scopes.py").write_text(costing(0.5) + "current_name_scope = str\n")
    ran = gate(project, "fast", "--against-ref", "HEAD")
    assert ran.status == 1
    assert "expected the scope inside it" in ran.output
    assert "1 case: 1 failed" in ran.output


@pytest.mark.parametrize(
    ("impl", "ref", "message"),
    [("reference", "HEAD", "the same place"), ("fast", "no-such-ref", "names no commit")],
)
def test_what_cannot_be_compared_is_refused(project, impl, ref, message):
    ran = gate(project, impl, "--against-ref", ref)
    assert ran.status == 2
    assert message in ran.output


def test_against_another_implementation(project):
    (project / "slow.py").write_text(costing(1.05))
    ran = gate(project, "fast", "--against", "slow.py", "--markdown", "summary.md")
    assert ran.status == 0, ran.output
    assert "-4.8%" in (project / "summary.md").read_text()


def test_a_case_that_hangs_on_the_old_side_is_not_a_pass(project):
    (project / "old.py").write_text(costing(1) + "def current_name_scope():\n    threading.Event().wait()\n")
    ran = gate(project, "fast", "--against", "old.py")
    assert ran.status == 3, ran.output
    assert "old: timeout" in ran.output


def test_the_projects_own_sitecustomize_still_runs_on_both_sides(project):
    (project / "src" / "sitecustomize.py").write_text("import builtins\nbuiltins.CUSTOMISED = True\n")
    (project / "adapter.py").write_text("CUSTOMISED\nfrom fast import current_name_scope, name_scope\n")
    ran = gate(project, "adapter.py", "--against-ref", "HEAD")
    assert ran.status == 0, ran.output
