"""A bad implementation is one precise message at load."""

import subprocess
import sys

import pytest

from commands import write_scopes
from tensorbaton_conformance.description import describe
from tensorbaton_conformance.registry import load_checks
from tensorbaton_conformance.results import BrokenRun

QUEUE = """
class StagingMap:
    def __init__(self, dtypes, capacity=0): ...
    def put(self, key, values): ...
    def get(self): ...
    def size(self): ...
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("CAPABILITIES = {'scopes.rest'}", r"unknown capability 'scopes.rest' \(did you mean 'scopes.reset'"),
        ("CAPABILITIES = 'scopes.reset'", "must be a set of strings"),
        ("CAPABILITIES = {'staging.keyed'}", "claims 'staging.keyed' but has no StagingMap"),
        (
            "CAPABILITIES = {'scopes.reset'}",
            r"scopes.reset calls name_scope\(prefix, reset=\), but .*'reset'",
        ),
        ("del current_name_scope", "there is no current_name_scope"),
        ("del name_scope", "offers no contract"),
        (QUEUE.replace("key, values", "item"), r"StagingMap.put\(self, item\) does not take that call"),
        (QUEUE.replace("dtypes, ", "dtypes, depth, "), "missing a required argument: 'depth'"),
        (QUEUE.replace("size(", "qsize("), "StagingMap has no size"),
    ],
)
def test_refused(tmp_path, changes, message):
    with pytest.raises(BrokenRun, match=message):
        describe(write_scopes(tmp_path, changes))


@pytest.mark.parametrize(
    "changes",
    [
        QUEUE.replace("size(", "qsize(").replace("=0): ...", "=0): self.size = self.qsize"),
        "def StagingMap(dtypes, **options): ...",
    ],
)
def test_factories_and_methods_set_on_the_instance_are_accepted(tmp_path, changes):
    assert describe(write_scopes(tmp_path, changes)).contracts == ["scopes", "staging"]


def test_a_file_may_be_named_like_a_standard_module(tmp_path):
    assert describe(write_scopes(tmp_path, "import queue; queue.Queue", "queue.py")).contracts == ["scopes"]


def test_an_entry_point_is_found(tmp_path):
    write_scopes(tmp_path)
    info = tmp_path / "theirs-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tensorbaton.implementations]\ntheir-scopes = mine\n")
    sys.path.append(str(tmp_path))
    assert describe("their-scopes").files == [str(tmp_path / "mine.py")]


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(BrokenRun, match=r"did you mean 'reference'.*stdlib"):
        describe("refrence")


def test_the_mxnet_adapter_leaves_numpy_as_importing_mxnet_would(tmp_path):
    (tmp_path / "mxnet").mkdir()
    (tmp_path / "mxnet" / "__init__.py").write_text("import numpy.random\nnumpy.Inf\n__version__ = '1.9.1'\n")
    (tmp_path / "mxnet" / "base.py").write_text("_LIB = c_handle_array = c_str_array = check_call = None\n")
    script = "import tensorbaton_conformance.adapters.mxnet, numpy\n"
    script += "assert 'random' in vars(numpy) and 'mirr' not in vars(numpy)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)


def test_contracts_may_be_named_by_an_iterator():
    assert {check.contract for check in load_checks(iter(["scopes"]))} == {"scopes"}
