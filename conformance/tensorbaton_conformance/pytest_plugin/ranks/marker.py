"""What `@pytest.mark.ranks(...)` asks for."""

from dataclasses import dataclass
from typing import Any

import pytest

from .. import private

HELP = (
    "ranks(*counts, timeout=None, transport=None): run the test on each of these numbers of ranks, "
    "with the fixture group or comm."
)
# The names of plugins, whose presence tells what this process is.
SPAWNED_RANK = "tensorbaton-spawned-rank"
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
    for name in homes.keys() & {"comm", "group", "tb_rank"}:
        if all(module.startswith("tensorbaton_") for module in homes[name]):
            return marker
    return None


def runs_on_ranks(item: pytest.Item) -> bool:
    marker = ranks_marker(item)
    return marker is not None and not marker.kwargs.get("once")


def without_xdist(config: pytest.Config) -> None:
    if hasattr(config.option, "numprocesses"):
        vars(config.option).update(numprocesses=0, dist="no", tx=[], distload=False)


@dataclass(frozen=True)
class Wanted:
    sizes: tuple[int, ...]
    timeout: float | None
    transports: tuple[str, ...]

    @staticmethod
    def by(marker: pytest.Mark) -> "Wanted":
        """Raises `ValueError` for a marker that makes no sense."""
        settings: dict[str, Any] = {"timeout": None, "transport": (), **marker.kwargs}
        timeout, transport = settings.pop("timeout"), settings.pop("transport")
        transports = tuple(transport) if isinstance(transport, list | tuple) else (transport,)
        if settings:
            raise ValueError(f"@pytest.mark.ranks takes timeout= and transport=, not {next(iter(settings))}=")
        if not marker.args or not all(type(size) is int and 0 < size <= _MOST_RANKS for size in marker.args):
            raise ValueError(f"@pytest.mark.ranks takes rank counts, as in ranks(2, 4), not {marker.args}")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise ValueError(f"@pytest.mark.ranks takes a timeout above 0 seconds, not {timeout!r}")
        if not all(one in _TRANSPORTS for one in transports):
            raise ValueError(
                f"@pytest.mark.ranks takes the transport 'shm', 'mpi' or both, not {transport!r}"
            )
        return Wanted(tuple(dict.fromkeys(marker.args)), timeout, transports)

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        metafunc.fixturenames.append(SIZE_PARAMETER)
        metafunc.parametrize(SIZE_PARAMETER, self.sizes, ids="{}ranks".format)
        if len(self.transports) > 1:
            metafunc.fixturenames.append(TRANSPORT_PARAMETER)
            metafunc.parametrize(TRANSPORT_PARAMETER, self.transports)

    def of(self, item: pytest.Item) -> tuple[int, str | None]:
        """The rank count and the transport, if one is named, of one of the test's items."""
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if SIZE_PARAMETER not in parameters and len(self.sizes) > 1:
            raise ValueError("@pytest.mark.ranks takes one rank count on a pytest.param or a unittest method")
        size = parameters[SIZE_PARAMETER] if len(self.sizes) > 1 else self.sizes[0]
        return size, parameters.get(TRANSPORT_PARAMETER, next(iter(self.transports), None))
