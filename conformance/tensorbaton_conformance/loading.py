"""Importing the implementation that was named, and no other copy of it."""

import difflib
import functools
import importlib
import importlib.metadata
import importlib.util
import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import adapters
from .gpu import on_device
from .results import BrokenRun

_STANDARD = (sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED"))


def shipped_adapters() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(adapters.__path__))
    return ["reference", *(name.replace("_", "-") for name in modules if not name.startswith("_"))]


def is_path(name: str) -> bool:
    return name.endswith(".py") or "/" in name


def display_name(name: str) -> str:
    if is_path(name):
        return _home(Path(name).resolve()).name
    return "reference" if name == "tensorbaton" else name


def source_of(name: str) -> str:
    """What tells two implementations of one display name apart, and is equal in every checkout. It may be empty."""
    if not is_path(name):
        return name if name in shipped_adapters() else ""
    home = _home(Path(name).resolve())
    root = next((folder for folder in home.parents if (folder / ".git").exists()), Path.cwd())
    return f"./{home.relative_to(root)}" if home.is_relative_to(root) else str(home)


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def load_on(name: str, device: str) -> Any:
    """The implementation, made to put what it makes on that device."""
    return on_device(load_implementation(name), device)


@functools.cache
def load_implementation(name: str) -> ModuleType:
    """Import a shipped adapter, a path, an entry point of `tensorbaton.implementations` or a module."""
    try:
        return _import(name)
    except BrokenRun:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name and name not in shipped_adapters():
            raise BrokenRun(
                f"there is no implementation {name!r}{did_you_mean(name, shipped_adapters())}: give a module "
                f"name, a .py path, an entry point, or one of {', '.join(shipped_adapters())}"
            ) from None
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if frame.name == "<module>" and frame.filename[0] != "<"]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise BrokenRun(f"{name} does not import: {type(error).__name__}: {error}{where}") from error


def _import(name: str) -> ModuleType:
    if name == "reference":
        return importlib.import_module("tensorbaton")
    if name.replace("_", "-") in shipped_adapters():
        return importlib.import_module(f"{adapters.__name__}.{name.replace('-', '_')}")
    if is_path(name):
        path = Path(name).resolve()
        return _import_file(path / "__init__.py" if path.is_dir() else path)
    for entry in importlib.metadata.entry_points(group="tensorbaton.implementations", name=name):
        module: ModuleType = entry.load()
        return module
    _search_first(Path.cwd())
    return importlib.import_module(name)


def _home(path: Path) -> Path:
    """A module's file without its suffix, or a package's folder."""
    return path.parent if path.name == "__init__.py" else path.with_name(path.name.removesuffix(".py"))


def _search_first(folder: Path) -> None:
    """Before all that is installed, as Python would for a script there, but after the standard library."""
    standard = [entry for entry in sys.path if entry in _STANDARD]
    sys.path[:] = dict.fromkeys([*standard, str(folder), *sys.path])


def _import_file(path: Path) -> ModuleType:
    """Under its full name, so that relative imports work and a spawned process finds its classes."""
    if not path.is_file():
        raise BrokenRun(f"there is no file {path}")
    home = top = _home(path)
    while (top.parent / "__init__.py").is_file() and top.parent.name.isidentifier():
        top = top.parent
    if top != home:
        sys.path.append(str(home.parent))  # for a file that imports its neighbours as a script does
    _search_first(top.parent)
    found = importlib.util.find_spec(top.name) if "." not in top.name else None
    if found and found.origin and _home(Path(found.origin).resolve()) == top and "." not in home.name:
        module = importlib.import_module(".".join(home.relative_to(top.parent).parts))
        if Path(module.__file__ or "").resolve() == path:
            return module
    elif found and top.is_dir() and top.name not in sys.stdlib_module_names:
        raise BrokenRun(
            f"{path} is in the package {top.name}, which is already taken from {found.origin}: "
            f"put {top.parent} on PYTHONPATH"
        )
    # Its name is taken (queue.py, say), so it gets another.
    spec = importlib.util.spec_from_file_location(f"_checked_{home.name.replace('.', '_')}", path)
    assert spec is not None and spec.loader is not None  # noqa: PT018
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def source_files(module: ModuleType, imported: Iterable[str]) -> list[str]:
    """The module's file, the installed packages that it names, and all else of `imported` that is not installed."""
    owners = (
        getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", "")
        for value in list(vars(module).values())
    )
    named = {str(owner).partition(".")[0] for owner in owners}
    files: dict[str, str] = {}
    for name in sorted({*imported, *named}):
        top, file = name.partition(".")[0], vars(sys.modules.get(name) or sys).get("__file__")
        if file and top not in sys.stdlib_module_names | {"numpy", __package__}:
            installed = {"site-packages", "dist-packages"}.intersection(Path(file).parts)
            if top in named or not installed:
                files.setdefault(top, file)
    return list(dict.fromkeys([str(getattr(module, "__file__", None) or module.__name__), *files.values()]))
