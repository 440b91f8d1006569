"""What an op shares with its clones: what it computes, and a plan of that for each set of input shapes."""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

from . import blas, tuning
from .backend import Array, Shape, quietly
from .plan import Plan
from .planner import Planner


class Program(ABC):
    """Its errors leave the op's name for the caller to add."""

    inputs: tuple[str, ...]  # the keywords of a call

    def __init__(self, planner: type[Planner]) -> None:
        self._planner = planner
        self._lock = threading.RLock()  # guards planning: every change to the two below
        self._plans: dict[tuple[Shape, ...], Plan] = {}
        self._prepared: dict[Hashable, Array] = {}
        _programs.add(weakref.ref(self, _programs.discard))

    @abstractmethod
    def arguments(self, given: dict[str, Any]) -> list[Array]:
        """The checked arrays of one call, in the order of `inputs`."""

    @abstractmethod
    def record(self, planner: Planner, inputs: list[Array]) -> list[Array]:
        """Record the calls that lead from placeholders for the inputs to the outputs, and return those."""

    def plan(self, arrays: Sequence[Array], threads: int | None = None) -> Plan:
        shapes = tuple([array.shape for array in arrays])
        plan = self._plans.get(shapes)
        if plan is None:
            plan = blas.single_threaded(lambda: quietly(self._plan_once, shapes), threads=threads)
        return plan

    def _plan_once(self, shapes: tuple[Shape, ...]) -> Plan:
        with self._lock:
            plan = self._plans[shapes] = self._plans.get(shapes) or self._new_plan(shapes)
            for oldest in [*self._plans][: -tuning.PLANS_KEPT]:
                self._plans.pop(oldest, None)
        return plan

    def _new_plan(self, shapes: tuple[Shape, ...]) -> Plan:
        planner = self._planner(self._prepared)
        inputs = [planner.empty(shape) for shape in shapes]
        return planner.finish(inputs, self.record(planner, inputs))


_programs: set[weakref.ref[Program]] = set()


def _unlock_after_fork() -> None:
    """A thread that was planning does not exist in the child. What it had stored is whole."""
    for reference in _programs.copy():
        if program := reference():
            program._lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock_after_fork)
