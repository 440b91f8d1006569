"""The code under test is the code that was named, and the run says which files those are."""

import os
import shutil
from pathlib import Path

import pytest

import tensorbaton as tb
from commands import run_pytest, tensorbaton, write_queue


def check(folder, impl):
    arguments = "check", "--impl", impl, "--only", "staging.put-then-get", "--json", "results.json"
    return tensorbaton(folder, *arguments, env={**os.environ, "PYTHONPATH": str(folder / "installed")})


@pytest.mark.parametrize(
    "impl", ["pkg/__init__.py", "pkg/", "pkg", "pkg/relative.py", "pkg/absolute.py", "adapter.py"]
)
def test_an_installed_copy_does_not_stand_in_for_the_working_tree(tmp_path, impl):
    for root, get in ((tmp_path / "installed", ""), (tmp_path, "raise KeyError('the working tree')")):
        write_queue(root / "pkg" / "core.py", get=get)
        for name in ("pkg/__init__.py", "pkg/absolute.py", "adapter.py"):
            (root / name).write_text("from pkg.core import StagingMap\n")
        (root / "pkg" / "relative.py").write_text("from .core import StagingMap\n")
    ran = check(tmp_path, impl)
    assert (ran.status, ran.check("staging.put-then-get")["seen"]) == (1, "KeyError: 'the working tree'")
    assert str(tmp_path / "pkg" / "__init__.py") in ran.document["files"]
    assert f"Checked {', '.join(ran.document['files'])}" in ran.output
    assert ran.document["implementation"] != "__init__"


def test_a_package_whose_name_is_already_imported_is_refused(tmp_path):
    write_queue(tmp_path / "numpy" / "__init__.py")
    ran = check(tmp_path, "numpy/__init__.py")
    assert ran.status == 2
    assert "already taken from" in ran.output


def test_a_neighbour_does_not_hide_the_standard_library(tmp_path):
    write_queue(tmp_path / "mine.py", end="import graphlib")
    (tmp_path / "graphlib.py").write_text("raise SystemExit('a neighbour')")
    assert check(tmp_path, "mine.py").status == 0


def test_under_pytest_a_reference_on_pythonpath_comes_before_the_installed_one(tmp_path):
    shutil.copytree(Path(tb.__file__).parent, tmp_path / "copy" / "tensorbaton")
    arguments = "--pyargs", "tensorbaton_conformance", "--tb-only=staging.put-then-get"
    ran = run_pytest(tmp_path, *arguments, PYTHONPATH=str(tmp_path / "copy"))
    assert f"checked {tmp_path}/copy/tensorbaton/__init__.py" in ran.output
