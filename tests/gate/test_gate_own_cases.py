"""Our own cases under the gate. The implementations keep the clock, so no verdict depends on real time."""

import subprocess
import sys

import pytest
from gated_projects import commit, environment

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
    _now += COST * 1e-5
    return _plain(prefix)
"""
)


def costing(cost):
    return f"COST = {cost}\n{CLOCKED}"


@pytest.fixture
def project(tmp_path):
    """A package under src/, found as an editable install is, and a thin adapter beside it."""
    files = {"src/fast/__init__.py": "from .scopes import *", "src/fast/scopes.py": costing(1)}
    root = commit(tmp_path / "my project", files)
    (root / "adapter.py").write_text("from fast import current_name_scope, name_scope\n")
    return root


def gate(root, impl, *arguments):
    variables = environment(PYTHONPATH=str(root / "src"))
    return tensorbaton(root, "bench", "--impl", impl, "--only", "scopes.name", *arguments, env=variables)


def test_the_old_side_runs_the_old_code_through_a_new_adapter(project):
    (project / "src" / "fast" / "scopes.py").write_text(costing(1.04))
    ran = gate(project, "adapter.py", "--against-ref", "HEAD", "--json", "results.json")
    assert ran.status == 0, ran.output
    assert "+4.0%" in ran.output
    assert ran.output.splitlines()[1] == "new: the working tree: src/fast"
    [case] = ran.document["benchmarks"]
    assert (case["extra_info"]["id"], case["extra_info"]["gate"]["verdict"]) == ("scopes.name", "same")
    assert case["stats"]["median"] == pytest.approx(1.04e-5)


def test_a_case_that_now_gives_a_wrong_result_fails(project):
    (project / "src" / "fast" / "scopes.py").write_text(costing(0.5) + "current_name_scope = str\n")
    ran = gate(project, "fast", "--against-ref", "HEAD")
    assert ran.status == 1
    assert "expected the scope inside it" in ran.output
    assert "1 case: 1 failed" in ran.output


def test_an_implementation_from_outside_the_repository_is_refused(project):
    ran = gate(project, "reference", "--against-ref", "HEAD")
    assert (ran.status, "the same place" in ran.output) == (2, True)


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


@pytest.mark.parametrize(
    ("settings", "arguments", "status"),
    [
        ("-k device", [], 1),
        ("-k nothing", ["-n1"], 2),
        ("--benchmark-skip", [], 1),
        ("", ["-k", "nothing"], pytest.ExitCode.NO_TESTS_COLLECTED),
    ],
)
def test_cases_that_pytests_settings_leave_out_are_named(tmp_path, settings, arguments, status):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--pyargs",
        "tensorbaton_benchmarks",
        "--tb-only=scopes",
        *arguments,
    ]
    variables = environment(PYTEST_ADDOPTS=settings)
    ran = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=280)
    assert (ran.returncode, "pytest did not run scopes.name" in ran.stdout) == (status, bool(settings)), (
        ran.stdout
    )
