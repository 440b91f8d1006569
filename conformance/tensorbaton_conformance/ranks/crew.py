"""The reporter's side of a set of connected ranks."""

import pickle
import secrets
import selectors
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorbaton._deadline import Deadline

from . import launcher, wire
from .member import Member, readable, stacks_of
from .rank import RankJob
from .run import Account, Limits, Run
from .wire import Channel

START_SECONDS = 120.0
SHUTDOWN_SECONDS = 30.0


class CannotStart(Exception):
    """The ranks did not come up."""


class Crew:
    """Ranks that run one job after another, until one of them dies or gets stuck."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.members: list[Member] = []
        self.usable = True

    def admit(self, door: wire.Door, has_ended: Callable[[], bool]) -> None:
        links: dict[int, dict[Channel, socket.socket]] = {rank: {} for rank in range(self.size)}
        deadline = Deadline(START_SECONDS)
        try:
            while links:
                if readable(door.socket, 0.05):
                    if guest := door.admit():
                        rank, channel, link = guest
                        links[rank][channel] = link
                        if len(links[rank]) == len(Channel):
                            self.members.append(Member(rank, links.pop(rank)))
                elif has_ended():
                    raise CannotStart("the ranks ended while they were starting")
                elif deadline.expired():
                    raise CannotStart(f"ranks {sorted(links)} did not start within {START_SECONDS:g} s")
        except (EOFError, OSError) as error:
            raise CannotStart("a rank ended while it was starting") from error
        finally:
            door.socket.close()
            for unused in links.values():
                for link in unused.values():
                    link.close()
        self.members.sort(key=lambda member: member.rank)

    def run(self, job: RankJob | None, size: int, limits: Limits) -> Account:
        """Runs `job` on the first `size` ranks. Forked ranks have inherited theirs."""
        pickled = pickle.dumps(job)
        self.usable = False
        with selectors.EpollSelector() as selector:
            run = Run(self.members[:size], self.how_it_died, selector, limits)
            account = run.to_the_end(("run", pickled, size, f"ranks-{secrets.token_hex(8)}"))
        self.usable = not account.having("stuck", "died")
        return account

    def how_it_died(self, member: Member) -> str:
        return "died"

    @contextmanager
    def killed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.kill()
            raise

    def freeze(self) -> None:
        """Keeps stuck ranks from spinning, where killing them would have the launcher end the whole run."""
        for member in self.members:
            member.send_signal(signal.SIGSTOP)

    def finish(self, status: int, within: float = SHUTDOWN_SECONDS) -> str:
        """Lets the ranks shut down. Says what went wrong, if they do not."""
        for member in self.members:
            member.tell(("finish", status))
        deadline = Deadline(within)
        late = [member for member in self.members if not member.gone(deadline.remaining())]
        stacks = stacks_of(late)
        return "\n\n".join(
            f"rank {member.rank} did not shut down within {within:g} s:\n{stacks[member.rank]}"
            for member in late
        )

    def kill(self) -> None:
        self.usable = False
        files = {path for member in self.members for path in member.mpi_files()}
        for member in self.members:
            member.send_signal(signal.SIGKILL)
        for member in self.members:
            if member.local:
                member.gone(within=10)
            for link in (member.lifeline, member.stacks, member.control):
                link.close()
        self.members = []
        launcher.remove(files)
