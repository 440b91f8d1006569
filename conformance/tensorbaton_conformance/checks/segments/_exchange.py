"""A segment under test, held against the model round by round."""

import inspect
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.segments import Edges, edges_of, mixing_matrix
from ...trial.peer import Peer
from .. import Deadline, Hang, NotOffered, Trial, Verdict, Violation, expect, expect_equal, shown

# Long arrays repeat with this period, so that every rank can work out the answer cheaply. It is a prime,
# so a block that is misplaced by any round number of elements still shows.
_PERIOD = 65_521

A_WHILE = 0.15
"""How long a rank holds back to let another go too far. Nothing is accused for failing to."""


class Exchange:
    """One segment. Only the settings that differ from the defaults are passed to the implementation."""

    def __init__(
        self,
        trial: Trial,
        peer: Peer,
        size: int = 257,
        number: int = 1,
        *,
        group: Any = None,
        edges: Edges | None = None,
        **settings: Any,
    ) -> None:
        self._trial, self._peer = trial, peer
        self.size, self.number = size, number
        self.dtype = np.dtype(settings.get("dtype", "float32"))
        self.reduction = settings.get("reduce", "avg_all")
        self.edges = edges_of(settings.get("topology", "all"), peer.size) if edges is None else edges
        self.label = ", ".join(
            [f"segment {number} of size {size}", *(f"{k}={v}" for k, v in settings.items())]
        )
        group = peer.group if group is None else group
        with peer.expecting(f"add_segment to return ({self.label})"):
            self.segment = group.add_segment(number, size, **settings)

    def _pattern(self, rank: int, turn: int, count: int) -> NDArray[Any]:
        rng = np.random.default_rng([self._trial.seed, self.number, rank, turn])
        return (rng.random(min(count, _PERIOD)) * 2 - 1).astype(self.dtype)

    def message(self, turn: int, count: int | None = None) -> NDArray[Any]:
        """This rank's array for a round."""
        count = self.size if count is None else count
        return np.resize(self._pattern(self._peer.rank, turn, count), count)

    def store(self, turn: int) -> None:
        with self._peer.expecting(f"store to return in round {turn} ({self.label})"):
            self.segment.store(self.message(turn))

    def push(self, turn: int) -> Any:
        with self._peer.expecting(f"push to return in round {turn} ({self.label})"):
            return self.segment.push()

    def send(self, turn: int) -> None:
        self.store(turn)
        self.push(turn)

    def reduce(self, turn: int, **arguments: Any) -> Any:
        with self._peer.expecting(f"reduce to return in round {turn} ({self.label})"):
            return self.segment.reduce(**arguments)

    def receive(self, turn: int) -> Any:
        return self.verify(self.reduce(turn), turn)

    def round(self, turn: int) -> Any:
        self.send(turn)
        return self.receive(turn)

    def payload(self, count: int | None = None) -> int:
        receivers = int(self.edges[:, self._peer.rank].sum())
        return (self.size if count is None else count) * int(self.dtype.itemsize) * receivers

    def verify(
        self, result: Any, turn: int, weights: Any = 1.0, offset: int = 0, count: int | None = None
    ) -> Any:
        """Holds what `reduce` returned against the mixing matrix, and gives its data."""
        where = f"in round {turn} ({self.label})"
        used, at, data = unpacked(result)
        expect_equal(used, int(self.edges[self._peer.rank].sum()), f"the number of messages used {where}")
        row = mixing_matrix(self.edges, self.reduction)[self._peer.rank]
        if not row.any():
            expect(data is None, f"data=None when nothing was received {where}", shown(data))
            return data
        expect_equal(at, offset, f"the offset {where}")
        count = self.size if count is None else count
        expect_array(data, count, self.dtype, where)
        row = row * weights
        wanted = np.zeros(min(count, _PERIOD))
        for rank in np.flatnonzero(row):
            wanted += row[rank] * self._pattern(int(rank), turn, count).astype(np.float64)
        allowed = 4 * len(row) * float(np.finfo(self.dtype).eps) * max(1.0, float(np.abs(row).sum()))
        for start in range(0, count, _PERIOD):
            part = data[start : start + _PERIOD]
            wrong = ~(np.abs(part - wanted[: len(part)]) <= allowed)
            if wrong.any():
                first = int(wrong.argmax())
                raise Violation(
                    f"the ranks' arrays with the weights {np.round(row, 3).tolist()} {where}",
                    f"element {start + first} is {part[first]}, not {wanted[first]}; "
                    f"{int(wrong.sum())} of the {len(part)} from {start} on are wrong",
                )
        return data

    def close(self) -> None:
        if hasattr(self.segment, "close"):
            with self._peer.expecting(f"close to return ({self.label})"):
                self.segment.close()

    def __enter__(self) -> "Exchange":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()


class Versions:
    """Messages from which a result can be taken apart again.

    Each rank fills only its own lane of the array, every `size`-th element, with noise plus a version number.
    """

    def __init__(self, trial: Trial, peer: Peer, length: int, number: int = 1, **settings: Any) -> None:
        self._trial, self._peer = trial, peer
        self.exchange = Exchange(trial, peer, length * peer.size, number, **settings)
        self.segment = self.exchange.segment
        self._noise = (
            np.random.default_rng(trial.seed).integers(1, 1000, (length, peer.size)).astype(np.float32)
        )
        self._lane = (np.arange(peer.size) == peer.rank).astype(np.float32)
        self.stored = 0
        self.used = dict.fromkeys(set(range(peer.size)) - {peer.rank}, 0)
        """The last version used, by sender."""

    def message(self, version: int) -> NDArray[Any]:
        return np.ravel((self._noise + version) * self._lane)

    def store(self) -> None:
        self.stored += 1
        self.segment.store(self.message(self.stored))

    def send(self) -> None:
        self.store()
        self.segment.push()

    def versions_in(self, result: Any) -> dict[int, int]:
        """By rank, for what `reduce` returned. Each must be whole."""
        count, _, data = unpacked(result)
        expect_array(data, self.exchange.size, self.exchange.dtype, f"({self.exchange.label})")
        lanes = data.reshape(self._noise.shape) * (count + 1)
        return {
            rank: self._version(rank, lanes[:, rank])
            for rank in range(self._peer.size)
            if lanes[:, rank].any()
        }

    def reduce(self) -> int:
        """Holds one result to the rules, and gives its count."""
        result = self.segment.reduce()
        found, count = self.versions_in(result), result[0]
        expect_equal(
            found.pop(self._peer.rank, None),
            self.stored,
            "the version of this rank's own store in the result",
        )
        expect_equal(count, len(found), "the count, which is the number of senders in the result")
        for rank, version in found.items():
            last = self.used[rank]
            expect(
                version > last,
                f"a message of rank {rank} newer than version {last}, which was used",
                f"version {version}",
            )
        self.used.update(found)
        return int(count)

    def _version(self, rank: int, lane: NDArray[Any]) -> int:
        versions = lane - self._noise[:, rank]
        version = np.rint(versions[0])
        if not (np.abs(versions - version) < 0.1).all():
            raise Violation(
                f"one whole version of rank {rank}'s message, divided by count + 1 ({self.exchange.label})",
                f"its elements point to versions from {versions.min():.1f} to {versions.max():.1f}",
            )
        return int(version)

    def reduce_until(self, wanted: dict[int, int]) -> None:
        """Delivery may take a while."""
        expected = f"these versions to arrive, by sender: {wanted}"
        deadline = Deadline(self._trial.patience / 2)
        with self._peer.expecting(expected):
            while any(self.used[rank] < version for rank, version in wanted.items()):
                if deadline.expired():
                    raise Hang(expected, f"the last to arrive were {self.used}")
                if not self.reduce():
                    time.sleep(0.002)


def joined(trial: Trial, name: str, rank: int, size: int) -> Any:
    """What `Exchange` needs of a peer, for a rank whose process the check has started itself."""
    with trial.expecting("the ranks to form a group"):
        group = trial.impl.Group.join(name, rank, size)
    return SimpleNamespace(rank=rank, size=size, group=group, expecting=trial.expecting)


def unpacked(result: Any) -> tuple[Any, Any, Any]:
    if not (isinstance(result, tuple | list) and len(result) == 3):  # showing it would wait for a GPU
        raise Violation("reduce to return (count, offset, data)", shown(result))
    return result[0], result[1], result[2]


def expect_array(data: Any, count: int, dtype: np.dtype[Any], where: str) -> None:
    fits = isinstance(data, np.ndarray) and data.shape == (count,) and data.dtype == dtype
    seen = f"shape {data.shape} of {data.dtype}" if isinstance(data, np.ndarray) else shown(data)
    expect(fits, f"an array of {count} {dtype} {where}", seen)


def require(owner: Any, method: str, keyword: str | None = None) -> None:
    """Ends the check as unsupported unless this part of the interface is there."""
    function = getattr(owner, method, None)
    if function is None:
        raise NotOffered(f"{method} is not offered")
    if keyword:
        try:
            inspect.signature(function).bind_partial(**{keyword: None})
        except TypeError:
            raise NotOffered(f"{method}({keyword}=) is not offered") from None
        except ValueError:  # compiled code has no signature
            pass


@contextmanager
def unless_declined(trial: Trial, what: str) -> Iterator[None]:
    """For a first use of something that has no capability. An implementation may decline it aloud."""
    try:
        yield
    except (NotImplementedError, ValueError, TypeError) as error:
        # One that validates its arguments is complete enough to be held to all of them.
        if trial.claims("validation") and not isinstance(error, NotImplementedError):
            raise
        raise NotOffered(f"{what} is not offered") from None


def abandon(group: Any) -> None:
    """Leaves a group whose ranks are out of step, as a `with` block does on an exception."""
    if hasattr(group, "__exit__"):
        error = RuntimeError("the check is over")
        raised(lambda: group.__exit__(RuntimeError, error, None))


def raised(action: Callable[[], object]) -> Exception | None:
    try:
        action()
    except Verdict:
        raise
    except Exception as error:
        return error
    return None


def parameters_of(method: Any) -> Collection[str]:
    try:
        return inspect.signature(method).parameters
    except ValueError:  # compiled code has no signature
        return ()
