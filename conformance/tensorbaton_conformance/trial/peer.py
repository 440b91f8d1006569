"""What a check on ranks is given besides its trial."""

import contextlib
from typing import Any

from ..workers.agent import Rank
from .expecting import expecting
from .trial import Trial


class Peer:
    """One rank's part in a check. Its own waits do not go through the implementation."""

    def __init__(self, trial: Trial, rank: Rank, transport: str) -> None:
        rank.name = trial.folder.name  # so that files named after it are removed
        self.rank, self.size, self.comm, self.transport = rank.rank, rank.size, rank.comm, transport
        self.gather, self.meet, self.die = rank.gather, rank.meet, rank.die
        self.announce, self.wait_for, self.happens = rank.announce, rank.wait_for, rank.happens
        self.oversubscribed, self.expecting = rank.oversubscribed, expecting
        self._trial = trial
        self._rank = rank
        self._group: Any = None

    @property
    def group(self) -> Any:
        """Made on first use, which is collective. It is closed after a check that passes."""
        if self._group is None:
            self._group = self.new_group()
        return self._group

    def new_group(self, **settings: Any) -> Any:
        with expecting("the ranks to form a group"):
            return self._rank.open_group(self._trial.impl.Group, self.transport, **settings)

    def take_group(self) -> Any:
        """The caller takes on the closing of `group`."""
        group, self._group = self._group, None
        return group

    def leave(self, error: BaseException | None) -> None:
        group = self.take_group()
        if error is None and hasattr(group, "close"):
            with expecting("the group to close"):
                group.close()
        elif error is not None and hasattr(group, "__exit__"):
            with contextlib.suppress(Exception):
                group.__exit__(type(error), error, error.__traceback__)
