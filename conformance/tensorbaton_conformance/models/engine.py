"""What a dependency engine must do, said without threads. A variable is a letter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ..histories import PENDING, History, Operation


@dataclass(frozen=True)
class Access:
    reads: str = ""
    writes: str = ""

    def conflicts_with(self, other: "Access") -> bool:
        mine, theirs = set(self.writes), set(other.writes)
        return bool(mine & {*other.reads, *theirs} or theirs & set(self.reads))

    def compute(self, number: int, values: Mapping[str, int]) -> int:
        """What operation `number` stores: a value that depends on everything it reads or overwrites."""
        return hash((number, *(values.get(letter, 0) for letter in self.reads + self.writes)))

    def __repr__(self) -> str:
        return f"reads=[{', '.join(self.reads)}], writes=[{', '.join(self.writes)}]"


def serial_results(program: Sequence[Access]) -> list[int]:
    """What each operation computes when they run one after another."""
    values: dict[str, int] = {}
    results = []
    for number, access in enumerate(program):
        results.append(access.compute(number, values))
        values.update(dict.fromkeys(access.writes, results[-1]))
    return results


@dataclass(frozen=True)
class Unfinished:
    """The result of a wait: the operations that had not finished just after it returned."""

    names: tuple[str, ...]

    def __repr__(self) -> str:
        return f"returned before {', '.join(self.names)} finished" if self.names else "done"


_Queue: TypeAlias = tuple[tuple[str, Access], ...]


class PushOrder:
    """The sequential model. Its state is the unfinished operations, in the order their pushes took effect.

    It explains histories of `push(name, access)`, `run(name)`, `wait(letter)` and `wait_all()` that have been
    through `with_runs_split`.
    """

    def initial(self) -> _Queue:
        return ()

    def step(self, state: _Queue, operation: Operation) -> Iterator[_Queue]:
        names = [name for name, _ in state]
        match operation.name, operation.args:
            case "push", (name, access):
                yield (*state, (name, access))
            case "start", (name,) if name in names:
                position = names.index(name)
                if not any(state[position][1].conflicts_with(other) for _, other in state[:position]):
                    yield state
            case "finish", (name,) if name in names:
                yield tuple(entry for entry in state if entry[0] != name)
            case "wait" | "wait_all", letters:
                covered = {name for name, access in state if set(letters) <= set(access.writes)}
                if operation.result is PENDING or covered.isdisjoint(operation.result.names):
                    yield state


def with_runs_split(history: History) -> History:
    """A run holds its variables throughout, so it becomes two moments; any one moment would hide overlaps."""
    moments = []
    for operation in history:
        if operation.name != "run":
            moments.append(operation)
            continue
        moments.append(replace(operation, name="start", end=operation.start))
        if operation.end is not None:
            moments.append(replace(operation, name="finish", start=operation.end))
    return tuple(sorted(moments, key=lambda operation: operation.start))


def removable(history: History) -> Iterator[list[Operation]]:
    """The parts that a legal history stays legal without: a wait, or a push with its runs."""
    for operation in history:
        if operation.name == "push":
            yield [other for other in history if other.args[:1] == operation.args[:1]]
        elif operation.name != "run":
            yield [operation]
