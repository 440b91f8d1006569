"""The checker of MPI's rules around one test, on a rank. It imports mpi4py only where the test has."""

import contextlib
import gc
import sys
from collections.abc import Generator, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

import pytest

from ...mpi_rules.installing import OLDEST_MPI4PY, is_installed
from ...workers.agent import Abandoned, Rank

_HARMLESS_THREADS = r"pytest_timeout|TMonitor"  # the second is tqdm's
_MOST_OBJECTS_SEARCHED = 200_000


def unchecked() -> contextlib.AbstractContextManager[None]:
    if not is_installed():
        return contextlib.nullcontext()
    from ...mpi_rules.interception import suspended

    return suspended()


def switch(wrapped: bool) -> None:
    if is_installed():
        from ...mpi_rules import interception

        interception.switch(wrapped)


def adopt(comm: Any, name: str, identity: str, for_one_test: bool) -> None:
    if is_installed():
        from ...mpi_rules import communicators

        communicators.adopt(comm, name, f"{name} {identity}", for_one_test)


def lasting_state() -> tuple[dict[str, int], bool]:
    if not is_installed():
        return {}, "mpi4py.MPI" in sys.modules  # then nothing is known
    from ...mpi_rules import leftovers

    return leftovers.lasting_state()


class Checking:
    """A plugin, since it must know of the fixtures that outlive a test."""

    def __init__(self) -> None:
        self._lasting: dict[pytest.FixtureDef[Any], None] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        if fixturedef.scope == "function" or not is_installed():
            return (yield)
        from ...mpi_rules.recorder import recorder

        self._lasting[fixturedef] = None
        outer, recorder.keeper = recorder.keeper, fixturedef
        try:
            return (yield)
        finally:
            recorder.keeper = outer

    @contextlib.contextmanager
    def around(
        self, item: pytest.Item | pytest.Session, everyone: Rank, check: bool, unbuffered: bool
    ) -> Iterator[None]:
        if not is_installed():
            if check:
                oldest = ".".join(map(str, OLDEST_MPI4PY))
                raise RuntimeError(
                    f"checking MPI's rules needs mpi4py {oldest}: upgrade it, or say check=False"
                )
            yield
            return
        from ...mpi_rules.interception import set_unbuffered
        from ...mpi_rules.recorder import recorder

        recorder.unchecked_requests.clear()
        set_unbuffered(unbuffered)
        if check:
            recorder.start(lambda batch: everyone.note("calls", batch), str(item.path), _HARMLESS_THREADS)
        try:
            yield
            if check:
                self._conclude(item, everyone)
        finally:
            recorder.stop()
            set_unbuffered(False)

    def _conclude(self, item: pytest.Item | pytest.Session, everyone: Rank) -> None:
        from ...mpi_rules import leftovers
        from ...mpi_rules.recorder import Pending, recorder

        alone = recorder.finish()
        values = [one.cached_result[0] for one in self._lasting if one.cached_result]
        kept: dict[str, set[int]] = {}

        def may_outlive(pending: Pending) -> bool:
            """Whether something that lasts longer than the test can still complete it."""
            if not alone or getattr(pending.keeper, "cached_result", None):
                return True
            if (file := pending.call.site[0]) not in kept:
                modules = (one for one in list(sys.modules.values()) if isinstance(one, ModuleType))
                homes = [vars(one) for one in modules if vars(one).get("__file__") == file != str(item.path)]
                kept[file] = _reachable([*values, *homes])
            return id(pending.request) in kept[file]

        try:
            everyone.note("excused", leftovers.accuse_open_requests(may_outlive))
            everyone.gather_at("the end of the test")
            recorder.stop()
            if (place := leftovers.first_unreceived(everyone.ask("suspects"))) is not None:
                everyone.note("unreceived", place)
        except Abandoned:
            pass
        finally:
            leftovers.abandon_requests(keep=may_outlive)


def _reachable(roots: list[Any]) -> set[int]:
    """The ids of what these objects hold, not counting through code or through pytest."""
    seen: set[int] = set()
    while roots and len(seen) < _MOST_OBJECTS_SEARCHED:
        fresh = {id(one): one for one in roots if id(one) not in seen}
        seen.update(fresh)
        opaque = ModuleType | FunctionType | FrameType | pytest.Config | pytest.FixtureRequest | pytest.Item
        roots = gc.get_referents(*(one for one in fresh.values() if not issubclass(type(one), opaque)))
    return seen
