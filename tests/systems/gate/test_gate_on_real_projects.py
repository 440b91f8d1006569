"""The gate on projects that pip has really installed, and on published benchmark suites. It changes its environment."""

import contextlib
import shutil
import subprocess
import sys
import tarfile

import pytest
from gated_projects import CLOCK, commit, gate, git, write


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *map(str, arguments)], check=True, timeout=900)


@contextlib.contextmanager
def installed(name, *arguments):
    pip("install", "--no-deps", *arguments)
    try:
        yield
    finally:
        pip("uninstall", "-y", name)


SETTINGS = """
[build-system]
requires = ["{}"]
build-backend = "{}"
[project]
name = "gated-sample"
version = "1"
description = ""
"""
SETUPTOOLS = SETTINGS.format("setuptools", "setuptools.build_meta")
TEST = """
import pytest, gated_sample

@pytest.mark.benchmark(timer=gated_sample.clock)
def test_it(benchmark):
    benchmark(gated_sample.spend, gated_sample.COST)
"""
MAPPED = SETUPTOOLS + '[tool.setuptools]\npackages = ["gated_sample"]\npackage-dir = {gated_sample = "code"}'
LAYOUTS = {
    "copied": (SETUPTOOLS, "src/gated_sample", []),
    "editable": (SETUPTOOLS, "src/gated_sample", ["-e"]),
    "strict": (SETUPTOOLS, "src/gated_sample", ["--config-settings=editable_mode=strict", "-e"]),
    "mapped": (MAPPED, "code", ["-e"]),
    "hatchling": (SETTINGS.format("hatchling", "hatchling.build"), "gated_sample", ["-e"]),
}


def assert_twice_as_slow(root):
    ran = gate(root, "main")
    assert (ran.status, ran.cases and ran.cases["test_it"]["estimate"]["ratio"]) == (1, pytest.approx(2)), (
        ran.output
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_install_from_another_clone_or_from_this_one(tmp_path, layout):
    settings, package, options = LAYOUTS[layout]
    files = {
        "pyproject.toml": settings,
        "tests/test_it.py": TEST,
        ".gitignore": "build\n*.egg-info\nresults.json",
    }
    first = commit(tmp_path / "first", {**files, f"{package}/__init__.py": f"{CLOCK}COST = 100"})
    git(tmp_path, "clone", "-q", first, "second")
    with installed("gated-sample", *options, first):
        for root in (tmp_path / "second", first):
            assert_twice_as_slow(write(root, {f"{package}/__init__.py": f"{CLOCK}COST = 200"}))


EXTENSION = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_cost"};
PyMODINIT_FUNC PyInit__cost(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "COST", 100);
    return module;
}
"""


@pytest.mark.parametrize("options", [[], ["-e"]], ids=["copied", "editable"])
def test_an_extension_whose_source_has_changed_since_it_was_installed(tmp_path, options):
    files = {
        "pyproject.toml": SETUPTOOLS,
        "setup.py": 'from setuptools import *\nsetup(ext_modules=[Extension("gated_sample._cost", ["cost.c"])])',
        "cost.c": EXTENSION,
        "src/gated_sample/__init__.py": f"{CLOCK}from ._cost import COST",
        "tests/test_it.py": TEST,
        ".gitignore": "build\n*.egg-info\n*.so",
    }
    root = commit(tmp_path / "project", files)
    with installed("gated-sample", *options, root):
        assert_twice_as_slow(write(root, {"cost.c": EXTENSION.replace("100", "200")}))


def release(folder, name, version):
    pip("download", "--no-deps", "--no-binary", name, "-d", folder / version, f"{name}=={version}")
    [archive] = (folder / version).glob("*.tar.gz")
    with tarfile.open(archive) as file:
        file.extractall(folder / version, filter="data")
    return archive.with_name(archive.name.removesuffix(".tar.gz"))


def undone(folder, name, faster, slower, code):
    """A repository of the faster release, whose working tree has gone back to the slower one's code."""
    root = commit(release(folder, name, faster), {})
    shutil.rmtree(root / code)
    shutil.copytree(release(folder, name, slower) / code, root / code)
    return root


def test_multidict_before_it_had_a_hash_table(tmp_path):
    root = undone(tmp_path, "multidict", "6.6.4", "6.4.4", "multidict")
    with installed("multidict", "-e", root):
        ran = gate(root, "main", "--", "tests/test_multidict_benchmarks.py::test_multidict_get_miss[cs-c]")
    assert (ran.status, list(ran.verdicts.values())) == (1, ["slower"]), ran.output
