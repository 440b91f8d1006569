import importlib.metadata
import importlib.resources
import subprocess
import sys

import pytest

import tensorbaton as tb
from tensorbaton_conformance.contracts import CONTRACTS

PUBLIC = """
    SharedStorage sweep MemoryFile DiskFile pointer
    name_scope device_scope current_name_scope current_device scoped_name carry_scopes Device
    StagingMap Engine CachedOp Graph load_params save_params launch Group Segment
    Closed PeerLost FormatError CAPABILITIES
"""


def test_these_names_are_public_and_no_others():
    hidden = ("_", "@")  # pytest adds the second kind to any package that ships a plugin
    assert {name for name in dir(tb) if not name.startswith(hidden)} == set(tb.__all__) == set(PUBLIC.split())


def test_the_reference_claims_every_capability():
    assert {
        f"{one.name}.{name}" for one in CONTRACTS.values() for name in one.capabilities
    } == tb.CAPABILITIES


def test_the_version_is_the_distributions():
    assert tb.__version__ == importlib.metadata.version("tensorbaton")


@pytest.mark.parametrize(
    "package", ["tensorbaton", "tensorbaton_conformance", "tensorbaton_benchmarks", "tensorbaton_ci"]
)
def test_types_are_shipped(package):
    assert (importlib.resources.files(package) / "py.typed").is_file()


def loaded_by(statement, after=""):
    script = f"import sys\n{after}\nbefore = set(sys.modules)\n{statement}\nprint(*set(sys.modules) - before)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split()
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


def test_importing_the_library_loads_numpy_and_nothing_else():
    loaded = loaded_by("import tensorbaton", after="import numpy")
    assert loaded - {"numpy", "__mp_main__"} == {"tensorbaton"}  # the second is an alias of __main__
    every_name = loaded_by("from tensorbaton import *", after="import numpy")
    assert every_name - loaded <= {"cloudpickle", "threadpoolctl", "numpy", "__mp_main__"}


def test_the_command_line_starts_without_its_heavy_dependencies():
    assert not loaded_by("import tensorbaton_ci.cli") & {"numpy", "pytest", "plotly", "jinja2"}
