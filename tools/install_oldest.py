"""Installs the lowest version that pyproject.toml allows of every dependency, and of the `mpi` extra."""

import subprocess
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
bounds = [*project["dependencies"], *project["optional-dependencies"]["mpi"]]
if unbounded := [bound for bound in bounds if ">=" not in bound]:
    sys.exit(f"these have no lowest version: {', '.join(unbounded)}")
pins = [bound.replace(">=", "==") for bound in bounds]
sys.exit(subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", *pins]))
