"""The fixtures of rank tests. They exist only in a run that has such a test, since others may use these names."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from ...workers.agent import Rank
from ..options import options_of
from .checking import unchecked
from .running import running

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


@pytest.fixture
def tb_rank(request: pytest.FixtureRequest) -> Rank:
    """This rank's `rank` and `size`, with `gather(value)` and `meet()` that need neither MPI nor a group."""
    return running(request).rank


@pytest.fixture
def comm(request: pytest.FixtureRequest) -> "Intracomm":
    """An mpi4py communicator of the test's ranks, which no other test uses."""
    return running(request).comm()


@pytest.fixture
def group(request: pytest.FixtureRequest, tb_rank: Rank) -> Iterator[Any]:
    """A new `Group` of the test's ranks, from the implementation that `--tb-impl` names."""
    from ...contracts import CONTRACTS
    from ...loading import load_implementation

    options, test = options_of(request.config), running(request)
    module = load_implementation(options.implementation)
    offered = {f"segments.{part}" for part in CONTRACTS["segments"].parts_of(module)}
    transport = test.transport or options.transport_for(offered, tb_rank.comm is not None)
    if f"segments.{(method := 'from_mpi' if transport == 'mpi' else 'join')}" not in offered:
        pytest.skip(f"{options.implementation} has no Group.{method}")
    with unchecked():  # a group may leave messages behind on its own communicator, as after a timeout
        made = tb_rank.open_group(module.Group, transport)
    yield made
    if test.failed and hasattr(made, "__exit__"):  # leaving by an exception does not wait for the peers
        made.__exit__(RuntimeError, RuntimeError("the test failed"), None)
    elif hasattr(made, "close"):
        made.close()
