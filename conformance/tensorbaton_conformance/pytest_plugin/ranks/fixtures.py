"""The fixtures of rank tests. They exist only in a run that has such a test."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from ...workers.agent import Rank
from ..options import options_of

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

CURRENT = pytest.StashKey[tuple[Rank, str | None]]()
"""On a rank, the running item's place and the transport asked for."""
FAILED = pytest.StashKey[bool]()


@pytest.fixture
def tb_rank(request: pytest.FixtureRequest) -> Rank:
    """This rank's `rank` and `size`, with `gather(value)` and `meet()` that need neither MPI nor a group."""
    if CURRENT not in request.node.stash:
        pytest.fail("group and comm are for tests marked like @pytest.mark.ranks(2, 4)", pytrace=False)
    return request.node.stash[CURRENT][0]  # type: ignore[no-any-return]


@pytest.fixture
def comm(tb_rank: Rank) -> "Intracomm":
    """An mpi4py communicator of the test's ranks, which no other test uses."""
    if tb_rank.comm is None:
        pytest.fail("name comm among the arguments, so that MPI starts the ranks", pytrace=False)
    return tb_rank.comm


@pytest.fixture
def group(request: pytest.FixtureRequest, tb_rank: Rank) -> Iterator[Any]:
    """A new `Group` of the test's ranks, from the implementation that `--tb-impl` names."""
    from ...contracts import CONTRACTS
    from ...loading import load_implementation

    options = options_of(request.config)
    module = load_implementation(options.implementation)
    offered = {f"segments.{part}" for part in CONTRACTS["segments"].parts_of(module)}
    transport = request.node.stash[CURRENT][1] or options.transport_for(offered, tb_rank.comm is not None)
    if f"segments.{(method := 'from_mpi' if transport == 'mpi' else 'join')}" not in offered:
        pytest.skip(f"{options.implementation} has no Group.{method}")
    made = tb_rank.open_group(module.Group, transport)
    yield made
    failed = request.node.stash.get(FAILED, False)
    if failed and hasattr(made, "__exit__"):  # leaving by an exception does not wait for the peers
        made.__exit__(RuntimeError, RuntimeError("the test failed"), None)
    elif hasattr(made, "close"):
        made.close()
