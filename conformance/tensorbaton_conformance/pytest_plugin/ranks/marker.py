"""What `@pytest.mark.ranks(...)` asks for."""

from dataclasses import dataclass
from typing import Any

import pytest

from .. import private

HELP = (
    "ranks(*counts, timeout=None, transport=None, check=True): run the test on each of these numbers of ranks, "
    "with the fixture group or comm."
)
ONCE = "tb_once"
ONCE_HELP = f"{ONCE}: under a launcher, run in the process that reports, as tensorbaton's own checks do."
FIXTURES = frozenset({"comm", "session_comm", "group", "tb_rank"})
# The names of plugins, whose presence tells what this process is.
REPORTER = "tensorbaton-ranks"
RANK_SESSION = "tensorbaton-rank-session"

_TRANSPORTS = ("shm", "mpi")
_MOST_RANKS = 1 << 16

# A test's rank count and transport are parameters of these names, which no function has to take.
SIZE_PARAMETER = "tb_ranks"
TRANSPORT_PARAMETER = "tb_transport"


def ranks_marker(item: pytest.Item) -> pytest.Mark | None:
    """A project that declares a `ranks` marker of its own keeps it, unless the test takes our fixtures."""
    if (marker := item.get_closest_marker("ranks")) is None:
        return None
    declared = (line for line in item.config.getini("markers") if line != HELP)
    if not any(line.split(":")[0].split("(")[0].strip() == "ranks" for line in declared):
        return marker
    homes = private.fixture_modules(item)
    for name in homes.keys() & FIXTURES:
        if _are_ours(homes[name]):
            return marker
    return None


def _are_ours(modules: list[str]) -> bool:
    return all(module.startswith("tensorbaton_") for module in modules)


def runs_on_ranks(item: pytest.Item) -> bool:
    marker = ranks_marker(item)
    return marker is not None and not marker.kwargs.get("once")


def runs_in_reporter(item: pytest.Item) -> bool:
    return not runs_on_ranks(item) and bool(ranks_marker(item) or item.get_closest_marker(ONCE))


def asks_for_checks(config: pytest.Config) -> bool:
    return bool(config.option.tb_check_mpi or config.option.tb_unbuffered)


def seeds_of(config: pytest.Config) -> dict[str, int | str]:
    """Plugins draw these anew in each process."""
    return {
        name: one
        for name, one in vars(config.option).items()
        if "seed" in name and isinstance(one, int | str)
    }


def without_xdist(config: pytest.Config) -> None:
    if hasattr(config.option, "numprocesses"):
        vars(config.option).update(numprocesses=0, dist="no", tx=[], distload=False)


@dataclass(frozen=True)
class Wanted:
    sizes: tuple[int, ...]
    timeout: float | None
    transports: tuple[str, ...]
    check: bool

    @staticmethod
    def by(marker: pytest.Mark) -> "Wanted":
        """Raises `ValueError` for a marker that makes no sense."""
        settings: dict[str, Any] = {"timeout": None, "transport": (), "check": True, **marker.kwargs}
        timeout, transport, check = map(settings.pop, ("timeout", "transport", "check"))
        transports = tuple(transport) if isinstance(transport, list | tuple) else (transport,)
        if settings:
            raise ValueError(
                f"@pytest.mark.ranks takes timeout=, transport= and check=, not {next(iter(settings))}="
            )
        if not isinstance(check, bool):
            raise ValueError(f"@pytest.mark.ranks takes check=True or check=False, not {check!r}")
        if not marker.args or not all(type(size) is int and 0 < size <= _MOST_RANKS for size in marker.args):
            raise ValueError(f"@pytest.mark.ranks takes rank counts, as in ranks(2, 4), not {marker.args}")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise ValueError(f"@pytest.mark.ranks takes a timeout above 0 seconds, not {timeout!r}")
        if not all(one in _TRANSPORTS for one in transports):
            raise ValueError(
                f"@pytest.mark.ranks takes the transport 'shm', 'mpi' or both, not {transport!r}"
            )
        return Wanted(tuple(dict.fromkeys(marker.args)), timeout, transports, check)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        metafunc.fixturenames.append(SIZE_PARAMETER)
        # Tests of one size then follow each other, and can share what was built on that communicator.
        scope: Any = "module" if "session_comm" in metafunc.fixturenames else None
        metafunc.parametrize(SIZE_PARAMETER, self.sizes, ids="{}ranks".format, scope=scope)
        if len(self.transports) > 1:
            metafunc.fixturenames.append(TRANSPORT_PARAMETER)
            metafunc.parametrize(TRANSPORT_PARAMETER, self.transports)


@dataclass(frozen=True)
class Plan:
    """How one test is to run on ranks."""

    size: int | None = None
    """`None` without the marker: on all the launcher's ranks."""
    transport: str | None = None
    timeout: float | None = None
    check: bool | None = None
    fixtures: frozenset[str] = frozenset()
    problem: str = ""

    @staticmethod
    def of(item: pytest.Item) -> "Plan":
        names = getattr(item, "fixturenames", ())
        if not runs_on_ranks(item):
            homes = private.fixture_modules(item)
            ours = (one for one in FIXTURES & homes.keys() if _are_ours(homes[one]))
            # Ranks do not time an unmarked test's benchmark together, so the checker would hear only some.
            return Plan(check=False if "benchmark" in names else None, fixtures=frozenset(ours))
        try:
            wanted = Wanted.by(next(item.iter_markers("ranks")))
        except ValueError as error:
            return Plan(problem=str(error))
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if SIZE_PARAMETER not in parameters and len(wanted.sizes) > 1:
            return Plan(
                problem="@pytest.mark.ranks takes one rank count on a pytest.param or a unittest method"
            )
        size = parameters[SIZE_PARAMETER] if len(wanted.sizes) > 1 else wanted.sizes[0]
        transport = parameters.get(TRANSPORT_PARAMETER, next(iter(wanted.transports), None))
        return Plan(size, transport, wanted.timeout, wanted.check, FIXTURES.intersection(names))
