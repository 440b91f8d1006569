"""One job on a set of ranks, followed to its end by the reporter."""

import math
import selectors
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

from tensorbaton._deadline import Deadline

from .doze import Doze
from .member import Member, stacks_of

_LOOK_INTERVAL = 0.1

State = Literal["running", "done", "raised", "abandoned", "stuck", "died", "stopped"]


@dataclass
class Ending:
    """How a job ended on one rank. `stopped` means ended from outside, after another rank died."""

    rank: int
    state: State = "running"
    value: Any = None
    text: str = ""
    posts: list[Any] = field(default_factory=list)


@dataclass
class Account:
    """What became of a job on each rank. Checks turn it into a harness result, and tests into pytest reports."""

    endings: list[Ending]
    failed: list[int] = field(default_factory=list)  # ranks, in the order in which they failed

    def having(self, *states: State) -> list[Ending]:
        """The first to fail comes first."""
        order = dict.fromkeys([*self.failed, *range(len(self.endings))])
        return [self.endings[rank] for rank in order if self.endings[rank].state in states]

    def trouble(self) -> str:
        """What the ranks that raised, died or got stuck were doing."""
        return "\n\n".join(each.text.rstrip() for each in self.having("raised", "died", "stuck"))


@dataclass(frozen=True)
class Limits:
    """Seconds for the whole job, without a word from any rank, and of sleep within such a silence."""

    timeout: float
    silence: float = math.inf
    doze: float = math.inf
    grace: float = 3.0
    """After one rank has failed, for the others to finish by themselves."""


class Run:
    """Follows one job: relays what the ranks tell each other, and notices each one's end."""

    def __init__(
        self,
        members: list[Member],
        how_it_died: Callable[[Member], str],
        selector: selectors.BaseSelector,
        limits: Limits,
    ) -> None:
        self._members = members
        self._how_it_died = how_it_died
        self._selector = selector
        self._account = Account([Ending(rank) for rank in range(len(members))])
        self._board: dict[Hashable, Any] = {}
        self._waiting: dict[int, list[Hashable]] = {}
        self._departed: set[int] = set()
        self._limits = limits
        self._deadline = Deadline(limits.timeout)

    def to_the_end(self, order: tuple[Any, ...]) -> Account:
        account = self._account
        for member in self._members:
            # epoll lists events in the order they came, which tells the rank that died from those
            # that the launcher killed a moment later.
            self._selector.register(member.lifeline, selectors.EVENT_READ, (self._bury, member))
            self._selector.register(member.control, selectors.EVENT_READ, (self._listen, member))
            self._selector.register(member.stacks, selectors.EVENT_READ, (self._take_stacks, member))
            member.tell(order)
        hang = self._follow()
        if account.having("died"):
            for ending in account.having("running"):
                ending.state = "stopped"
        stuck = [self._members[each.rank] for each in account.having("running")]
        what = f"was still running after rank {account.failed[0]} had failed" if account.failed else hang
        for rank, stacks in stacks_of(stuck).items():
            account.endings[rank].state = "stuck"
            account.endings[rank].text = f"rank {rank} {what}\n{stacks}"
        return account

    def _follow(self) -> str:
        """Returns when the job is over or out of time, with the words for a rank that is still at it."""
        limits = self._limits
        silence = Deadline(limits.silence)
        doze: Doze | None = None
        while self._account.having("running") and not self._deadline.expired():
            if ready := self._selector.select(_LOOK_INTERVAL):
                for key, _ in ready:
                    if key.fileobj in self._selector.get_map():
                        handle, member = key.data
                        handle(member)
                self._release_waiters()
                silence, doze = Deadline(limits.silence), None
            elif silence.expired():
                return f"hung: no rank got any further for {limits.silence:g} s"
            elif limits.doze < math.inf and self._all_are_local_and_started():
                doze = doze or Doze([member.pid for member in self._members])
                if doze.seconds() > limits.doze:
                    return f"hung: all ranks slept for {limits.doze:g} s, and none got any further"
        return f"timed out: it was still running after {limits.timeout:g} s"

    def _all_are_local_and_started(self) -> bool:
        """A rank's first post says that its start-up, which may sleep for seconds, is over."""
        started = all(each.posts for each in self._account.having("running"))
        return started and all(member.local for member in self._members)

    def _listen(self, member: Member) -> None:
        ending = self._account.endings[member.rank]
        try:
            message = member.control.recv()
        except (EOFError, OSError):
            self._selector.unregister(member.control)
            return
        match message:
            case ("trade", give, take):
                self._board.update(give)
                self._waiting[member.rank] = take
            case ("peek", event):
                member.tell(event in self._board)
            case ("post", note, failed):
                ending.posts.append(note)
                if failed:
                    self._fail(member.rank)
            case ("done", value):
                ending.state, ending.value = "done", value
            case ("dying",):
                ending.state = "done"
                self._selector.unregister(member.lifeline)
                self._how_it_died(member)  # reaps it: a zombie looks alive to some implementations
                self._departed.add(member.rank)
            case ("abandoned",):
                ending.state = "abandoned"
            case ("raised", text):
                ending.state, ending.text = "raised", f"rank {member.rank} raised:\n{text}"
                self._fail(member.rank)

    def _take_stacks(self, member: Member) -> None:
        if not member.take_stacks():
            self._selector.unregister(member.stacks)

    def _bury(self, member: Member) -> None:
        while member.control in self._selector.get_map() and member.control.poll():
            self._listen(member)
        if member.lifeline not in self._selector.get_map():
            return
        self._selector.unregister(member.lifeline)
        ending = self._account.endings[member.rank]
        if self._account.having("died"):
            ending.state = "stopped"
            return
        ending.state = "died"
        ending.text = f"rank {member.rank} {self._how_it_died(member)}\n{member.read_stacks(0)}"
        self._fail(member.rank)
        self._deadline = Deadline(0)

    def _fail(self, rank: int) -> None:
        self._account.failed.append(rank)
        left = self._deadline.remaining()
        if left is None or left > self._limits.grace:
            self._deadline = Deadline(self._limits.grace)

    def _release_waiters(self) -> None:
        for rank, keys in list(self._waiting.items()):
            # A gather's keys end in the rank that gives the value.
            if all(
                key in self._board or (isinstance(key, tuple) and key[-1] in self._departed) for key in keys
            ):
                self._members[rank].tell([self._board.get(key) for key in self._waiting.pop(rank)])
        hopeless = all(each.rank in self._waiting for each in self._account.having("running"))
        if hopeless or self._account.failed:
            while self._waiting:
                self._members[self._waiting.popitem()[0]].tell(None)
