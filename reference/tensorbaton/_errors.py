"""The errors that have no built-in counterpart."""


class Closed(RuntimeError):
    """The staging map, engine, group, segment, storage or file has been closed."""


class PeerLost(ConnectionError):
    """A rank that this call depends on has died or left, or a process that held the staging map was killed.

    `rank` is the rank's number, and `None` for a staging map.
    """

    def __init__(self, message: str, rank: int | None = None) -> None:
        super().__init__(message)
        self.rank = rank


class FormatError(ValueError):
    """A file is cut off, damaged or of another kind."""
