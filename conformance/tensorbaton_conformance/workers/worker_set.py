"""Connected workers, however they were started."""

import contextlib
import pickle
import secrets
import signal
import socket
from collections import defaultdict
from collections.abc import Callable, Iterator

import psutil

from . import launcher
from .agent import Job
from .channels import Channel, Listener, readable
from .deadline import Deadline
from .handle import Handle, whereabouts
from .reaper import descendants
from .tree import ProcessTree
from .watch import Attendant, JobResult, Limits, Watch

START_SECONDS = 120.0
SHUTDOWN_SECONDS = 30.0


class CannotStart(Exception):
    """The workers did not come up."""


class WorkerSet:
    """Workers that run one job after another, until one of them dies or gets stuck."""

    def __init__(self, size: int, tree: ProcessTree | None = None) -> None:
        self.size = size
        self.tree = tree
        """What they run in, unless someone else's launcher started them."""
        self.handles: list[Handle] = []
        self.usable = True
        self.retired = False
        """They are given no more work, and can still shut down in order."""

    @contextlib.contextmanager
    def starting(self, listener: Listener, has_ended: Callable[[], object]) -> Iterator[None]:
        """The block starts the workers, which then connect. If they do not, they are killed."""
        links: dict[int, dict[Channel, socket.socket]] = defaultdict(dict)
        deadline = Deadline(START_SECONDS)
        try:
            yield
            while len(self.handles) < self.size:
                if not self._wait_for(listener.socket, Deadline(0.05)):
                    if has_ended():
                        raise CannotStart("the processes ended while they were starting")
                    if deadline.expired():
                        raise CannotStart(f"the processes did not start within {START_SECONDS:g} s")
                elif connected := listener.accept():
                    rank, channel, link = connected
                    links[rank][channel] = link
                    if len(links[rank]) == len(Channel):
                        self.handles.append(Handle(rank, links[rank]))
                        del links[rank]
        except BaseException as error:
            output = self.output()
            self.kill()
            if isinstance(error, CannotStart | EOFError | OSError):
                raise CannotStart(
                    f"{str(error) or 'a process ended while it was starting'}{output}"
                ) from None
            raise
        finally:
            for link in [listener.socket, *(link for unused in links.values() for link in unused.values())]:
                link.close()
        self.handles.sort(key=lambda handle: handle.rank)

    def _wait_for(self, link: socket.socket, deadline: Deadline) -> bool:
        while not readable([link], 0) and not deadline.expired():
            pipes = [self.tree.pipe] if self.tree and self.tree.pipe else []
            if readable([link, *pipes], deadline.remaining()) and self.tree:
                self.tree.drain()
        return readable([link], 0)

    def run(
        self, job: Job, limits: Limits, size: int | None = None, attendant: Attendant | None = None
    ) -> JobResult:
        """On all the workers, or on the first `size`."""
        handles = self.handles[:size]
        order = ("run", pickle.dumps(job), len(handles), f"ranks-{secrets.token_hex(8)}")
        self.usable = False
        result = Watch(self, handles, limits, attendant).to_the_end(order)
        self.usable = not result.having("stuck", "died")
        return result

    def output(self) -> str:
        text = self.tree and self.tree.take_output()
        return f"\nThe output ended with:\n{text}" if text else ""

    def processes(self) -> list[psutil.Process]:
        """Those whose sleep would be a hang; none if that cannot be told."""
        if self.tree:
            return self.tree.processes()
        with contextlib.suppress(psutil.NoSuchProcess):
            if all(handle.local for handle in self.handles):
                return [
                    one for each in self.handles for one in (psutil.Process(each.pid), *descendants(each.pid))
                ]
        return []

    def how_it_died(self, handle: Handle) -> str:
        return "died"

    def finish(self, status: int = 0, within: float = SHUTDOWN_SECONDS) -> str:
        """Lets the workers shut down. Says what went wrong, if they do not."""
        for handle in self.handles:
            handle.tell(("finish", status))
        deadline = Deadline(within)
        late = [handle for handle in self.handles if not self._wait_for(handle.lifeline, deadline)]
        return "\n\n".join(
            f"rank {handle.rank} did not shut down within {within:g} s:\n{text}"
            for handle, text in zip(late, whereabouts(late), strict=True)
        )

    def kill(self) -> None:
        self.usable = False
        files = {path for handle in self.handles for path in handle.mpi_files()}
        for handle in self.handles:
            handle.send_signal(signal.SIGKILL, to_group=not self.tree)
        while self.handles:
            if (handle := self.handles.pop()).local:
                handle.gone(within=10)
            handle.close()
        launcher.remove(files)
