"""The first, untimed run of each side on its own: which cases there are, which pass, and what code they load."""

import compileall
import json
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tensorbaton_conformance.results import Outcome, Status
from tensorbaton_conformance.workers.watch import Limits

from ..output.terminal import ProgressReport
from . import redirect
from .alternation import Length, time_round
from .plugin import Collected
from .sessions import Session, Side

_DEADLINE_SECONDS = 1800
_STILL_SECONDS = 60


@dataclass
class Survey:
    side: Side
    collected: Collected = field(default_factory=Collected)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each test may take in a round, by what it took here."""
    loaded: set[str] = field(default_factory=set)
    unhooked: list[str] = field(default_factory=list)
    """Commands that started Python without the side's import hook."""
    addresses: list[str] = field(default_factory=list)
    """The fixed ports that were bound."""
    error: Outcome | None = None
    """Why pytest did not get as far as the tests."""

    @property
    def limits(self) -> Limits:
        """For a test that has the machine to itself."""
        patience = self.collected.patience
        return Limits(_DEADLINE_SECONDS * patience, still=_STILL_SECONDS * patience)

    def take(
        self, report: ProgressReport, spared: Collection[str] = (), only: Mapping[str, Path] = {}
    ) -> "Survey":
        """`only` names cases and their files, in place of pytest's arguments."""
        with self.logging() as side, Session(side, list(dict.fromkeys(only.values()))) as session:
            self.collected = session.collected
            for id in self.collected.cases.keys() - only.keys() if only else ():
                del self.collected.cases[id]
            ids = [id for id in self.collected.cases if id not in spared]
            for number, (id, next_id) in enumerate(zip(ids, [*ids[1:], None], strict=False)):
                report(number, len(ids), f"trying {side.origin}: {id}")
                began = time.monotonic()
                [timed] = time_round([session], id, next_id, Length(0), self.limits)
                self.outcomes[id], took = timed.outcome, time.monotonic() - began
                self.seconds[id] = 10 * took + 4 * (timed.ready.max_time if timed.ready else 0)
                self.loaded |= timed.libraries
        # With PYTHONDONTWRITEBYTECODE, each round would compile the project anew.
        for file in self.loaded:
            if side.tree and file.startswith(f"{side.tree}/") and file.endswith(".py"):
                compileall.compile_file(file, quiet=2)
        return self

    @contextmanager
    def logging(self) -> Iterator[Side]:
        """Gives the side, set up so that its processes tell what they load, start and listen on."""
        (log := self.side.cache / "log").write_text("")
        try:
            yield self.side.with_variables(**{redirect.LOG: str(log)})
        finally:
            notes = [json.loads(line) for line in log.read_text().splitlines()]
            self.loaded |= {what for kind, what in notes if kind == "code"}
            self.unhooked = [what for kind, what in notes if kind == "unhooked"]
            self.addresses = [what for kind, what in notes if kind == "address"]

    def outcome(self, id: str, file: Path) -> Outcome:
        """Also of a case that this side did not collect. `file` is where it would be."""
        errors = (outcome for place, outcome in self.collected.errors.items() if file.is_relative_to(place))
        absent = Outcome(Status.NOT_RUN, seen="pytest does not collect it")
        return self.outcomes.get(id) or self.error or next(errors, absent)

    def left_out(self) -> list[str]:
        """The benchmarks that pytest's arguments ask for, and that something else has taken away."""
        asked = self.collected
        if asked.narrowed_by_settings:
            with Session(self.side, ignore_settings=True) as session:
                asked = session.collected
        ids = [*asked.cases, *([] if asked.chosen_by_arguments else asked.deselected)]
        return [id for id in ids if id not in self.collected.cases]
