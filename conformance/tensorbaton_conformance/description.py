"""What an implementation offers, held against the contracts before anything runs."""

import difflib
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType

import psutil

from .contracts import CONTRACTS, Usage
from .loading import did_you_mean, load_implementation, source_files
from .results import BrokenRun

_WITH_A_DEVICE = {
    "storage": Usage("SharedStorage.create", "shape, device="),
    "staging": Usage("StagingMap", "dtypes, device="),
    "cached_op": Usage("CachedOp", "graph, params, device="),
    "segments": Usage("Group.add_segment", "number, size, device="),
}


@dataclass(frozen=True)
class Description:
    files: list[str]
    """The module's own file first."""
    version: str | None
    contracts: list[str]
    capabilities: list[str]
    """Those claimed, and the parts offered, as `contract.name`."""
    placeable: list[str]
    """The contracts whose objects take `device=`."""
    misspelt: dict[str, str]
    """For a contract that is not offered, a remark on a name that nearly offers it."""
    fork_safe: bool

    def not_offered(self, contract: str) -> str:
        hint = f" ({self.misspelt[contract]})" if contract in self.misspelt else ""
        return f"the {contract} contract is not offered{hint}"


def describe(name: str) -> Description:
    """Imports the implementation. The first thing that does not fit raises `BrokenRun`."""
    modules, threads = set(sys.modules), psutil.Process().num_threads()
    module = load_implementation(name)
    # Threads started on import would be missing from a fork.
    threadless = threading.active_count() == 1 and psutil.Process().num_threads() <= threads
    offered = {
        one.name: one for one in CONTRACTS.values() if any(hasattr(module, top) for top in one.offered_by)
    }
    misspelt = {
        one.name: f"is {close} meant to be {top}?"
        for one in CONTRACTS.values()
        for top in one.offered_by
        if one.name not in offered and (close := _near_miss(module, top))
    }
    if not offered:
        names = ", ".join(top for one in CONTRACTS.values() for top in one.offered_by)
        raise BrokenRun(
            "; ".join([f"{name} offers no contract: it defines none of {names}", *misspelt.values()])
        )
    capabilities = _claims(name, module, set(offered))
    for contract in offered.values():
        capabilities |= {f"{contract.name}.{part}" for part in contract.parts_of(module)}
        for usage in contract.usages:
            needs = f"{contract.name}.{usage.needs}"
            if (usage.needs is None or needs in capabilities) and (misfit := usage.misfit(module)):
                caller = needs if usage.needs else f"the {contract.name} contract"
                raise BrokenRun(f"{name}: {caller} calls {usage}, but {misfit}")
    watched = getattr(module, "WATCH", [])
    if not isinstance(watched, list | tuple | set) or not all(isinstance(each, str) for each in watched):
        raise BrokenRun(f"{name}: WATCH must be a list of module names, not {watched!r}")
    version = getattr(module, "__version__", None)
    return Description(
        source_files(module, set(sys.modules) - modules),
        str(version) if version else None,
        list(offered),
        sorted(capabilities),
        [one for one in offered if one in _WITH_A_DEVICE and not _WITH_A_DEVICE[one].misfit(module)],
        misspelt,
        bool(getattr(module, "FORK_SAFE", threadless)),
    )


def _near_miss(module: ModuleType, wanted: str) -> str | None:
    names = {name.lower(): name for name, value in vars(module).items() if callable(value) and name[0] != "_"}
    return next((names[close] for close in difflib.get_close_matches(wanted.lower(), names, 1, 0.85)), None)


def _claims(name: str, module: ModuleType, offered: set[str]) -> set[str]:
    claimed = getattr(module, "CAPABILITIES", ())
    if isinstance(claimed, str) or not isinstance(claimed, Iterable):
        raise BrokenRun(f"{name}: CAPABILITIES must be a set of strings, not {claimed!r}")
    claims = {str(claim) for claim in claimed}
    known = [f"{one.name}.{capability}" for one in CONTRACTS.values() for capability in one.capabilities]
    for claim in sorted(claims):
        contract = claim.partition(".")[0]
        if claim not in known:
            choices = [one for one in known if one.partition(".")[0] in offered]
            raise BrokenRun(
                f"{name} claims the unknown capability {claim!r}{did_you_mean(claim, known)}; "
                f"it may claim {', '.join(choices)}"
            )
        if contract not in offered:
            missing = " or ".join(CONTRACTS[contract].offered_by)
            raise BrokenRun(f"{name} claims {claim!r} but has no {missing}")
    return claims
