"""Which code threads may switch in."""

import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

from .places import Table, table_of

# What runs tests, and is never under test by accident.
TOOLS = frozenset(
    {"_pytest", "coverage", "debugpy", "execnet", "hypothesis", "pluggy", "pytest", "pytest_cov"}
    | {"pytest_timeout", "tensorbaton_conformance", "xdist"}
)
_UNWATCHED = TOOLS | {"numpy"}
_STANDARD = os.path.dirname(os.__file__) + os.sep
_INSTALLED = (sysconfig.get_path("purelib"), *site.getsitepackages())


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _within(module: str, packages: Iterable[str]) -> bool:
    return any(module == package or module.startswith(package + ".") for package in packages)


class Watched:
    """Names that are unwatched by default add to the default. Any other name narrows it, but never past `always`."""

    def __init__(self, names: Iterable[str] = (), always: Iterable[str] = ()) -> None:
        self._names = list(names)
        tops = {name.partition(".")[0] for name in self._names}
        for top in tops:
            if top not in sys.modules and not (top and importlib.util.find_spec(top)):
                raise ValueError(f"cannot watch {top!r}: there is no such module")
        self._narrowed = bool(tops - _UNWATCHED - sys.stdlib_module_names)
        self._names += always
        self.tables: dict[int, Table | None] = {}  # by the id of the code
        self._held: list[CodeType] = []

    def table(self, code: CodeType, namespace: dict[str, Any]) -> Table | None:
        """The places of `code`, if it is watched."""
        if id(code) not in self.tables:
            self._held.append(code)
            self.tables[id(code)] = table_of(code) if self._covers(code, namespace) else None
        return self.tables[id(code)]

    def covers(self, frame: FrameType) -> bool:
        return self.table(frame.f_code, frame.f_globals) is not None

    def _covers(self, code: CodeType, namespace: dict[str, Any]) -> bool:
        module = str(namespace.get("__name__"))
        if _within(module, [__package__]):
            return False
        if _within(module, self._names):
            return True
        file = str(namespace.get("__file__") or code.co_filename)
        standard = file.startswith(("<frozen ", _STANDARD)) and not file.startswith(_INSTALLED)
        generated = module.startswith("namedtuple_")
        return not (self._narrowed or standard or generated or _within(module, _UNWATCHED))
