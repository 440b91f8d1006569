"""Declaring checks, and finding them."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .contracts import CONTRACTS
from .results import Level

_Body = TypeVar("_Body", bound=Callable[..., None])
_PACKAGE = "tensorbaton_conformance.checks"


@dataclass(frozen=True)
class Check:
    id: str
    level: Level
    rule: str
    needs: frozenset[str]
    upstream: str | None
    basic: bool
    deadline: float
    ranks: tuple[int, ...]
    body: Callable[..., Any]
    gpu: bool = False

    @property
    def contract(self) -> str:
        return self.id.partition(".")[0]

    def __call__(self, trial: Any, *peer: Any) -> dict[str, Any]:
        """The fields of the result that only the check's process knows."""
        self.body(trial, *peer)
        return {"steered": sorted(trial.steered), "unsteered": trial.unsteered}

    def __reduce__(self) -> tuple[Callable[[str], "Check"], tuple[str]]:
        return find_check, (self.id,)

    def rests_on(self, other: "Check") -> bool:
        """Whether a failure of `other` would explain a failure of this check."""
        if not other.basic or other.contract != self.contract:
            return False
        return other.needs < self.needs or (other.needs == self.needs and not self.basic)


_checks: dict[str, Check] = {}


def check(
    id: str,
    level: Level,
    *,
    needs: Sequence[str] = (),
    upstream: str | None = None,
    basic: bool = False,
    deadline: float = 60,
    ranks: Sequence[int] = (),
    gpu: bool = False,
) -> Callable[[_Body], _Body]:
    """Declare a check, as a decorator of a function that takes a `Trial`. The first paragraph of its docstring is the
    rule.

    Args:
        id: The contract and a name, as in "staging.put-then-get".
        level: "upstream", "safety" or "behaviour".
        needs: The capabilities or parts of the contract that it uses.
        upstream: The original test that it mirrors.
        basic: Whether its failure keeps the checks that need at least as much from running.
        deadline: The seconds that it may go without a sign of progress. A full run allows 30 times as long.
        ranks: The group sizes to run it on. It then runs on every rank, and is also given that rank.
        gpu: Whether it runs only on a GPU.

    Raises:
        ValueError: The id is taken, the docstring is missing, or the contract has no such capability.
    """
    contract = CONTRACTS[id.partition(".")[0]]
    if unknown := set(needs) - {*contract.capabilities, *contract.parts}:
        raise ValueError(f"{id} needs {sorted(unknown)}, which the {contract.name} contract does not have")
    if (level == "upstream") != (upstream is not None):
        raise ValueError(f"{id}: upstream checks, and only they, name the test they mirror")

    def register(body: _Body) -> _Body:
        rule = " ".join((inspect.getdoc(body) or "").split("\n\n")[0].split())
        if not rule:
            raise ValueError(f"{id} has no docstring to state its rule")
        if id in _checks:
            raise ValueError(f"two checks are called {id}")
        needed = frozenset(f"{contract.name}.{name}" for name in needs)
        _checks[id] = Check(id, level, rule, needed, upstream, basic, deadline, tuple(ranks), body, gpu)
        return body

    return register


def load_checks(contracts: Iterable[str] = ()) -> list[Check]:
    """The checks of these `contracts`, by default of all. Each contract's basic ones come first."""
    named = set(contracts)
    wanted = [name for name in CONTRACTS if name in named or not named]
    for name in wanted:
        package = importlib.import_module(f"{_PACKAGE}.{name}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    chosen = (one for one in _checks.values() if one.contract in wanted)
    return sorted(chosen, key=lambda one: (wanted.index(one.contract), not one.basic, one.id))


def find_check(id: str) -> Check:
    """The check with that `id`. Raises `KeyError` if there is none."""
    if id not in _checks:
        load_checks([id.partition(".")[0]])
    return _checks[id]
