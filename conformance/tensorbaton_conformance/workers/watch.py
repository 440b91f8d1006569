"""One job on some workers, followed to its end. This alone decides that something has died or hung."""

import math
import selectors
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import psutil

from .deadline import Deadline
from .handle import Handle, whereabouts
from .idle import LOOK_INTERVAL, IdleTimer
from .tree import ProcessTree

State = Literal["running", "done", "raised", "abandoned", "stuck", "died", "stopped"]


@dataclass
class RankResult:
    """How a job ended on one worker. `stopped` means ended from outside, after another one died."""

    rank: int
    state: State = "running"
    value: Any = None
    posts: list[Any] = field(default_factory=list)
    doing: str = ""
    trouble: str = ""
    """What went wrong, as the predicate of a sentence."""
    evidence: str = ""


@dataclass
class JobResult:
    ranks: list[RankResult]
    failed: list[int] = field(default_factory=list)
    """Ranks, in the order in which they failed."""
    asleep: float = 0.0
    """For how many seconds after the last message none of them could run."""

    def having(self, *states: State) -> list[RankResult]:
        """The first to fail comes first."""
        order = dict.fromkeys([*self.failed, *range(len(self.ranks))])
        return [self.ranks[rank] for rank in order if self.ranks[rank].state in states]

    def troubled(self) -> list[RankResult]:
        return self.having("raised", "died", "stuck")

    def trouble(self) -> str:
        return "\n\n".join(
            f"rank {one.rank} {one.trouble}\n{one.evidence}".rstrip() for one in self.troubled()
        )


@dataclass(frozen=True)
class Limits:
    """In seconds."""

    timeout: float
    silence: float = math.inf
    """Without a word from any worker."""
    asleep: float = math.inf
    """Of sleep within such a silence."""
    still: float = math.inf
    """In which no thread runs at all. Nothing is then left that could wake them, and load cannot cause it."""
    grace: float = 3.0
    """After one worker has failed, for the others to finish by themselves."""
    interrupt: threading.Event | None = None
    """Once set, it does in any thread what Ctrl-C does in the main one."""


class Watched(Protocol):
    tree: ProcessTree | None

    def processes(self) -> list[psutil.Process]: ...

    def how_it_died(self, handle: Handle) -> str: ...


Attendant = Callable[["Watch", int, tuple[Any, ...]], Any]
"""Hears what a job's ranks `note` or `ask`, while they run. It is given the rank, and returns the answer."""


class Watch:
    """Relays what the workers tell each other, and notices each one's end."""

    def __init__(
        self, workers: Watched, handles: list[Handle], limits: Limits, attendant: Attendant | None = None
    ) -> None:
        self._attendant = attendant
        self._workers = workers
        self._handles = handles
        self._limits = limits
        self._selector = selectors.EpollSelector()
        self._result = JobResult([RankResult(rank) for rank in range(len(handles))])
        self._board: dict[Hashable, Any] = {}
        self._waiting: dict[int, list[Hashable]] = {}
        self._departed: set[int] = set()
        self._deadlines: dict[str, tuple[Deadline, float]] = {}
        self.limit("timeout", limits.timeout)
        self._note_progress()

    def limit(self, name: str, seconds: float) -> None:
        """Ends the job so long from now. It replaces a limit of the same name, such as `timeout` or `grace`."""
        self._deadlines[name] = Deadline(seconds), seconds

    def limit_once(self, name: str, seconds: float) -> None:
        """The same, unless there is a limit of that name already."""
        if name not in self._deadlines:
            self.limit(name, seconds)

    def restart_limits(self) -> None:
        for name, (_, seconds) in self._deadlines.items():
            self.limit(name, seconds)

    def _expired(self) -> float | None:
        return next((seconds for deadline, seconds in self._deadlines.values() if deadline.expired()), None)

    def to_the_end(self, order: tuple[Any, ...]) -> JobResult:
        result, tree = self._result, self._workers.tree
        with self._selector:
            for handle in self._handles:
                # epoll lists events in the order they came, which tells the rank that died from those
                # that the launcher killed a moment later.
                self._selector.register(handle.lifeline, selectors.EVENT_READ, (self._note_death, handle))
                self._selector.register(handle.control, selectors.EVENT_READ, (self._listen, handle))
                self._selector.register(handle.stacks, selectors.EVENT_READ, (self._take_stacks, handle))
                handle.tell(order)
            if tree and tree.pipe:
                self._selector.register(tree.pipe, selectors.EVENT_READ, (self._drain, tree))
            hang = self._follow()
            if self._attendant and result.having("died"):  # what the others said last may tell why
                for handle in self._handles:
                    self._listen_to_the_last(handle)
        result.asleep = self._idle.asleep
        if result.having("died"):
            for one in result.having("running"):
                one.state = "stopped"
        if result.failed:
            hang = f"was still running after rank {result.failed[0]} had failed"
        stuck = result.having("running")
        for one, text in zip(stuck, whereabouts([self._handles[one.rank] for one in stuck]), strict=True):
            one.state, one.trouble, one.evidence = "stuck", hang, text
        return result

    def _note_progress(self) -> None:
        self._silence, self._look = Deadline(self._limits.silence), Deadline(LOOK_INTERVAL)
        self._idle = IdleTimer()

    def _follow(self) -> str:
        """Returns when the job is over or out of time, with the words for a worker that is still at it."""
        limits = self._limits
        while self._result.having("running") and self._expired() is None:
            if limits.interrupt and limits.interrupt.is_set():
                raise KeyboardInterrupt
            for key, _ in self._selector.select(self._look.remaining()):
                if key.fileobj in self._selector.get_map():
                    key.data[0](key.data[1])
            self._release_waiters()
            if not self._look.expired():
                continue
            if min(limits.asleep, limits.still) < math.inf:
                self._idle.look(self._workers.processes())
            self._look = Deadline(LOOK_INTERVAL)
            if self._silence.expired() and len(self._handles) == 1:
                return f"timed out: it was still running after {limits.silence:g} s without progress"
            if self._silence.expired():
                return f"hung: no rank got any further for {limits.silence:g} s"
            if self._idle.asleep > limits.asleep:
                return f"hung: all ranks slept for {limits.asleep:g} s, and none got any further"
            if self._idle.still >= limits.still:
                return f"hung: every thread was waiting, and none ran for {limits.still:g} s"
        return f"timed out: it was still running after {self._expired() or 0:g} s"

    def _listen(self, handle: Handle) -> None:
        result = self._result.ranks[handle.rank]
        try:
            message = handle.control.recv()
        except (EOFError, OSError):
            self._selector.unregister(handle.control)
            return
        match message:
            case ("trade", give, take):
                self._board.update(give)
                self._waiting[handle.rank] = take
            case ("peek", event):
                handle.tell(event in self._board)
            case ("doing", text):
                result.doing = text
            case ("post", note, failed):
                result.posts.append(note)
                if failed:
                    self._fail(handle.rank)
            case ("note", note) if self._attendant:
                self._attendant(self, handle.rank, note)
            case ("question", note):
                handle.tell(self._attendant and self._attendant(self, handle.rank, note))
            case ("done", value):
                result.state, result.value = "done", value
            case ("dying",):
                result.state = "done"
                self._selector.unregister(handle.lifeline)
                self._workers.how_it_died(handle)  # reaps it: a zombie looks alive to some implementations
                self._departed.add(handle.rank)
            case ("abandoned",):
                result.state = "abandoned"
            case ("raised", text):
                result.state, result.trouble, result.evidence = "raised", "raised:", text
                self._fail(handle.rank)
        if self._result.having("running"):
            self._note_progress()

    def _take_stacks(self, handle: Handle) -> None:
        if not handle.take_stacks():
            self._selector.unregister(handle.stacks)

    def _drain(self, tree: ProcessTree) -> None:
        pipe = tree.pipe
        tree.drain()
        if pipe and not tree.pipe:
            self._selector.unregister(pipe)

    def _listen_to_the_last(self, handle: Handle) -> None:
        while handle.control in self._selector.get_map() and handle.control.poll():
            self._listen(handle)

    def _note_death(self, handle: Handle) -> None:
        self._listen_to_the_last(handle)
        if handle.lifeline not in self._selector.get_map():
            return
        self._selector.unregister(handle.lifeline)
        result = self._result.ranks[handle.rank]
        if self._result.having("died"):
            result.state = "stopped"
            return
        result.state, result.trouble = "died", self._workers.how_it_died(handle)
        result.evidence = handle.read_stacks()
        self._fail(handle.rank)
        self.limit("death", 0)

    def _fail(self, rank: int) -> None:
        self._result.failed.append(rank)
        self.limit_once("grace", self._limits.grace)

    def _release_waiters(self) -> None:
        for rank, keys in list(self._waiting.items()):
            # A gather's keys end in the rank that gives the value.
            if all(
                key in self._board or (isinstance(key, tuple) and key[-1] in self._departed) for key in keys
            ):
                self._handles[rank].tell([self._board.get(key) for key in self._waiting.pop(rank)])
        hopeless = all(each.rank in self._waiting for each in self._result.having("running"))
        if hopeless or self._result.failed:
            while self._waiting:
                self._handles[self._waiting.popitem()[0]].tell(None)
