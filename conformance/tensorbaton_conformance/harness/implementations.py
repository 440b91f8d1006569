"""Finding an implementation by name, and holding it against the contracts before anything runs."""

import difflib
import functools
import importlib
import importlib.metadata
import importlib.util
import pkgutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import adapters
from ..contracts import CONTRACTS
from ..contracts._contract import Usage
from ..gpu import on_device

_WITH_A_DEVICE = {
    "storage": Usage("SharedStorage.create", "shape, device="),
    "staging": Usage("StagingMap", "dtypes, capacity=, device="),
    "cached_op": Usage("CachedOp", "graph, params, device="),
    "segments": Usage("Group.add_segment", "number, size, device="),
}


class BrokenImplementation(Exception):
    """The implementation cannot be found, does not import, does not fit the contracts, or lacks its GPU."""


@dataclass(frozen=True)
class Description:
    file: Path | None
    version: str | None
    contracts: frozenset[str]
    capabilities: frozenset[str]
    """Those claimed, and the parts offered, as `contract.name`."""
    placeable: frozenset[str]
    """The contracts whose objects take `device=`."""

    def transport(self, asked: str | None) -> str:
        return asked or ("shm" if "segments.join" in self.capabilities else "mpi")


def shipped_adapters() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(adapters.__path__))
    return ["reference", *(name.replace("_", "-") for name in modules if not name.startswith("_"))]


def load_on(name: str, device: str) -> Any:
    """The implementation, made to put what it makes on that device."""
    return on_device(load_implementation(name), device)


def display_name(name: str) -> str:
    return Path(name).stem if name.endswith(".py") else "reference" if name == "tensorbaton" else name


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def restore_import_order() -> None:
    """pytest puts the suite's folder first. That is site-packages, which would then hide the user's PYTHONPATH."""
    home = str(Path(adapters.__file__).parents[2])
    while sys.path.count(home) > 1:
        sys.path.remove(home)


@functools.cache
def load_implementation(name: str) -> ModuleType:
    """Import a shipped adapter, a `.py` file, an entry point of `tensorbaton.implementations` or a module."""
    restore_import_order()
    try:
        return _import(name)
    except BrokenImplementation:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name and name not in shipped_adapters():
            raise BrokenImplementation(
                f"there is no implementation {name!r}{did_you_mean(name, shipped_adapters())}: give a module "
                f"name, a .py path, an entry point, or one of {', '.join(shipped_adapters())}"
            ) from None
        raise BrokenImplementation(f"{name} does not import: {type(error).__name__}: {error}") from error


def _import(name: str) -> ModuleType:
    if name == "reference":
        return importlib.import_module("tensorbaton")
    if name.replace("_", "-") in shipped_adapters():
        return importlib.import_module(f"{adapters.__name__}.{name.replace('-', '_')}")
    if name.endswith(".py"):
        return _import_file(Path(name).resolve())
    for entry in importlib.metadata.entry_points(group="tensorbaton.implementations", name=name):
        module: ModuleType = entry.load()
        return module
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise BrokenImplementation(f"there is no file {path}")
    home = path.parent if path.name == "__init__.py" else path.with_suffix("")
    # On the path, so that its neighbours import and a spawned process finds its classes by name.
    sys.path.append(str(home.parent))
    found = importlib.util.find_spec(home.name) if "." not in home.name else None
    if found is not None and found.origin == str(path):
        return importlib.import_module(home.name)
    # Its name is taken (queue.py, say), so it gets another.
    spec = importlib.util.spec_from_file_location(f"_checked_{home.name.replace('.', '_')}", path)
    assert spec is not None and spec.loader is not None  # noqa: PT018
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def describe(name: str) -> Description:
    """What the implementation offers. The first thing that does not fit raises `BrokenImplementation`."""
    module = load_implementation(name)
    offered = [one for one in CONTRACTS.values() if any(hasattr(module, top) for top in one.offered_by)]
    if not offered:
        names = ", ".join(top for one in CONTRACTS.values() for top in one.offered_by)
        raise BrokenImplementation(f"{name} offers no contract: it defines none of {names}")
    capabilities = _claims(name, module, {one.name for one in offered})
    for contract in offered:
        capabilities |= {f"{contract.name}.{part}" for part in contract.parts_of(module)}
        for usage in contract.usages:
            needs = f"{contract.name}.{usage.needs}"
            if (usage.needs is None or needs in capabilities) and (misfit := usage.misfit(module)):
                caller = needs if usage.needs else f"the {contract.name} contract"
                raise BrokenImplementation(f"{name}: {caller} calls {usage}, but {misfit}")
    file, version = getattr(module, "__file__", None), getattr(module, "__version__", None)
    return Description(
        Path(file) if file else None,
        str(version) if version else None,
        frozenset(one.name for one in offered),
        frozenset(capabilities),
        frozenset(one.name for one in offered if _takes_device(one.name, module)),
    )


def _takes_device(contract: str, module: ModuleType) -> bool:
    return contract in _WITH_A_DEVICE and not _WITH_A_DEVICE[contract].misfit(module)


def _claims(name: str, module: ModuleType, offered: set[str]) -> set[str]:
    claimed = getattr(module, "CAPABILITIES", ())
    if isinstance(claimed, str) or not isinstance(claimed, Iterable):
        raise BrokenImplementation(f"{name}: CAPABILITIES must be a set of strings, not {claimed!r}")
    claims = {str(claim) for claim in claimed}
    known = [f"{one.name}.{capability}" for one in CONTRACTS.values() for capability in one.capabilities]
    for claim in sorted(claims):
        contract = claim.partition(".")[0]
        if claim not in known:
            choices = [one for one in known if one.partition(".")[0] in offered]
            raise BrokenImplementation(
                f"{name} claims the unknown capability {claim!r}{did_you_mean(claim, known)}; "
                f"it may claim {', '.join(choices)}"
            )
        if contract not in offered:
            missing = " or ".join(CONTRACTS[contract].offered_by)
            raise BrokenImplementation(f"{name} claims {claim!r} but has no {missing}")
    return claims
