"""The test that a rank is running, and the fixtures that every test on ranks can have."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ...workers.agent import Rank
from .checking import adopt, unchecked

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


@dataclass
class Running:
    item: pytest.Item
    rank: Rank
    transport: str | None
    temporary: Path | None
    session_name: str
    """The same on ranks that were started together."""
    failed: bool = False

    def comm(self) -> "Intracomm":
        if self.rank.comm is None:
            pytest.fail("name comm among the arguments, so that MPI starts the ranks", pytrace=False)
        return self.rank.comm


SHARED = "shared"
"""In pytest's temporary folder. Only the reporter makes it, so a rank that sees it shares that folder."""
RUNNING = pytest.StashKey[Running]()
SESSION_COMM = pytest.StashKey[tuple[int, pytest.FixtureRequest]]()
"""While that fixture lives, its size and its request."""


def running(request: pytest.FixtureRequest) -> Running:
    if RUNNING not in request.config.stash:
        pytest.fail(f"{request.fixturename} is for tests marked like @pytest.mark.ranks(2, 4)", pytrace=False)
    return request.config.stash[RUNNING]


@pytest.fixture(scope="session")
def session_comm(request: pytest.FixtureRequest) -> Iterator["Intracomm"]:
    """A communicator of the test's ranks for class, module and session fixtures. It lasts while their number does."""
    test = running(request)
    with unchecked():
        made = test.comm().Dup()
    adopt(made, "session_comm", test.rank.name, for_one_test=False)
    request.config.stash[SESSION_COMM] = test.rank.size, request
    yield made
    del request.config.stash[SESSION_COMM]


@pytest.fixture
def shared_tmp_path(request: pytest.FixtureRequest) -> Path:
    """A new folder, the same on all of the test's ranks."""
    return _shared_folder(request, running(request).rank.name)


@pytest.fixture(scope="session")
def session_shared_tmp_path(request: pytest.FixtureRequest) -> Path:
    """A folder for class, module and session fixtures, the same on all ranks."""
    return _shared_folder(request, running(request).session_name)


def _shared_folder(request: pytest.FixtureRequest, name: str) -> Path:
    """It needs no word between the ranks, which may ask for it in different tests."""
    test = running(request)
    if test.temporary is None:
        pytest.fail(f"{request.fixturename} needs pytest's tmpdir plugin", pytrace=False)
    if not (test.temporary / SHARED).is_dir():
        advice = "give --basetemp a folder that all hosts share"
        pytest.fail(f"this rank's host does not have {test.temporary}: {advice}", pytrace=False)
    (folder := test.temporary / SHARED / name).mkdir(exist_ok=True)
    return folder
