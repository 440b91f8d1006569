"""Installs the wrappers as soon as the program imports mpi4py's MPI. Importing it here would start MPI."""

import functools
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MPI = "mpi4py.MPI"
OLDEST_MPI4PY = (4, 1)


def is_installed() -> bool:
    return f"{__package__}.interception" in sys.modules


@functools.cache
def install_on_import() -> None:
    if _MPI in sys.modules:
        _install()
    else:
        sys.meta_path.insert(0, _Finder())


def _install() -> None:
    if tuple(map(int, sys.modules["mpi4py"].__version__.split(".")[:2])) >= OLDEST_MPI4PY:
        from . import interception

        interception.install()


class _Finder:
    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _MPI or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_install(module: ModuleType) -> None:
                load(module)
                _install()

            loader.exec_module = load_and_install
        return spec
