"""One side of the gate, and a pytest session of it in a new interpreter."""

import functools
import json
import os
import secrets
import socket
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path

from tensorbaton_benchmarks.turns import VARIABLE
from tensorbaton_conformance.results import BrokenRun, Outcome, Status
from tensorbaton_conformance.workers.channels import readable
from tensorbaton_conformance.workers.pool import RankPool
from tensorbaton_conformance.workers.tree import Surroundings
from tensorbaton_conformance.workers.watch import Limits
from tensorbaton_conformance.workers.worker_set import START_SECONDS, CannotStart

from . import plugin


@dataclass(frozen=True)
class Side:
    origin: str
    arguments: Sequence[str]
    cache: Path
    """A folder that both sides share, and that lasts for the whole gate."""
    cwd: Path = Path()
    environment: Mapping[str, str] = field(default_factory=dict)
    tree: Path | None = None
    """The copy of the project that it runs in, if any."""
    root: Path | None = None
    """What that is a copy of."""

    def with_variables(self, **variables: str) -> "Side":
        return replace(self, environment={**self.environment, **variables})

    def plain(self, text: str) -> str:
        """Without the name of the copy, which is gone when the text is read."""
        return text.replace(f"{self.tree}/", "") if self.tree else text


class Session:
    """It starts when first needed, and again after a test has ended its process."""

    def __init__(self, side: Side, files: Sequence[Path] = (), ignore_settings: bool = False) -> None:
        self.side = side
        tree = (str(side.tree), str(side.root)) if side.tree else None
        self._driver = plugin.Driver(tuple(side.arguments), tree, tuple(map(str, files)), ignore_settings)
        self._pool, self._thread, self._stop = RankPool(), ThreadPoolExecutor(1), threading.Event()
        self._listener, self._key = socket.socket(socket.AF_UNIX), secrets.token_hex(32)
        self._listener.bind(address := f"\0tensorbaton-{secrets.token_hex(8)}")
        self._listener.listen(socket.SOMAXCONN)
        self._ended, self._says_ended = os.pipe()
        settings = json.dumps({"address": address, "key": self._key, "cache": str(side.cache)})
        self._surroundings = Surroundings({**side.environment, VARIABLE: settings}, str(side.cwd.absolute()))
        self._running: Future[Outcome] | None = None
        self._collected = self._thread.submit(self._collect)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *details: object) -> None:
        self._stop.set()
        self._listener.close()
        self._thread.shutdown()
        self._pool.dismiss()
        os.close(self._ended)
        os.close(self._says_ended)

    def _collect(self) -> plugin.Collected:
        try:
            workers = self._pool.get(1, False, self._surroundings, self._driver)
        except CannotStart as error:
            _, _, output = str(error).partition("The output ended with:")
            raise BrokenRun(
                f"pytest did not get to the tests of {self.side.origin}: {self.side.plain(output or str(error))}"
            ) from None
        found: plugin.Collected = workers.run(plugin.collected, Limits(START_SECONDS)).ranks[0].value
        return found

    @property
    def collected(self) -> plugin.Collected:
        return self._collected.result()

    def begin(self, id: str, next_id: str | None, limits: Limits) -> None:
        """Starts a test. Its processes then ask for turns."""
        self._running = self._thread.submit(self._run, id, next_id, replace(limits, interrupt=self._stop))
        self._running.add_done_callback(lambda _: os.write(self._says_ended, b"."))

    def _run(self, id: str, next_id: str | None, limits: Limits) -> Outcome:
        if id not in self.collected.cases:
            seen = "a second process did not collect it; its id must not change from run to run"
            return Outcome(Status.FAILED, "the test to be found again", seen)
        workers = self._pool.get(1, False, self._surroundings, self._driver)
        [result] = workers.run(functools.partial(plugin.run_case, id, next_id), limits).ranks
        outcome: Outcome = result.value
        if result.state != "done":
            status = {"died": Status.CRASHED, "stuck": Status.TIMEOUT}.get(result.state, Status.FAILED)
            outcome = Outcome(status, "the test to finish", f"its process {result.trouble}", result.evidence)
            self._pool.discard(workers)
        if outcome.undecided:
            raise BrokenRun(f"{self.side.origin}: {self.side.plain(outcome.seen)}")
        return replace(
            outcome, seen=self.side.plain(outcome.seen), evidence=self.side.plain(outcome.evidence)
        )

    def has_word(self, link: Connection | socket.socket) -> bool:
        """Waits until there is something to read, or else the test is over, which its deadline ensures."""
        readable([link, self._ended], None)
        return readable([link], 0)

    def accept(self) -> Connection | None:
        """The next of the test's processes that wants turns."""
        while self.has_word(self._listener):
            link = Connection(self._listener.accept()[0].detach())
            try:
                deliver_challenge(link, self._key.encode())
                answer_challenge(link, self._key.encode())
            except (OSError, EOFError, AuthenticationError):
                link.close()
            else:
                return link
        return None

    def end(self) -> Outcome:
        """Waits for the test to end."""
        assert self._running is not None
        while link := self.accept():
            link.close()  # a plugin runs it again, after a failure that counts all the same
        os.read(self._ended, 1)
        return self._running.result()
