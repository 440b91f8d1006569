"""Turns one check into one result: whether it applies, how it ended, and what the user is told."""

import shlex
import textwrap
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .host import Host
from .known_failures import KnownFailure, default_path, read_known
from .options import Options
from .registry import Check
from .results import Outcome, Result, Status, Verdict


class Suite:
    """The suite pointed at one implementation. Raises `BrokenImplementation` or `FormatError` when made."""

    def __init__(self, options: Options, known_path: Path | None = None) -> None:
        self.options = options
        self._host = Host(options)
        self.description = self._host.description
        self.known_path = known_path or (self.description.file and default_path(self.description.file))
        self.known: dict[str, KnownFailure] = {}
        self.selected: Sequence[Check] = ()
        """The checks of this run. Only a basic check among them holds others back."""
        self._outcomes: dict[str, Outcome] = {}
        try:
            if self.known_path and self.known_path.exists():
                self.known = read_known(self.known_path)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._host.close()

    def run(self, check: Check, execute: Callable[[Check], Outcome] | None = None) -> Result:
        """`execute` stands in for the child process, for checks that run on the ranks of a launcher."""
        began = time.monotonic()
        outcome = self._obstacle(check, execute) or self._outcome(check, execute)
        status, detail = outcome.status, outcome.seen
        if status.is_failure:
            detail = self._explained(check, outcome)
            if entry := self.known.get(check.id):
                status, detail = Status.KNOWN, f"Known:    {entry.reason}\n{detail}"
        return Result(
            id=check.id,
            contract=check.contract,
            level=check.level,
            status=status,
            rule=check.rule,
            upstream=check.upstream,
            needs=sorted(check.needs),
            transport=self.description.transport(self.options.transport) if check.ranks else None,
            detail=detail,
            seconds=round(time.monotonic() - began, 3),
        )

    def _unsupported(self, check: Check) -> str | None:
        if check.contract not in self.description.contracts:
            return f"the {check.contract} contract is not offered"
        needs = set(check.needs)
        if check.ranks:
            over_mpi = self.description.transport(self.options.transport) == "mpi"
            needs.add("segments.from_mpi" if over_mpi else "segments.join")
        missing = needs - self.description.capabilities
        return f"needs {', '.join(sorted(missing))}" if missing else None

    def _obstacle(self, check: Check, execute: Callable[[Check], Outcome] | None) -> Outcome | None:
        if reason := self._unsupported(check):
            return Outcome(Status.UNSUPPORTED, seen=reason)
        for basic in self.selected:
            if check.rests_on(basic) and not self._obstacle(basic, execute):
                if self._outcome(basic, execute if basic.ranks else None).status.is_failure:
                    return Outcome(Status.NOT_RUN, seen=f"it rests on {basic.id}, which does not pass")
        return None

    def _outcome(self, check: Check, execute: Callable[[Check], Outcome] | None) -> Outcome:
        if check.id not in self._outcomes:
            try:
                self._outcomes[check.id] = (execute or self._host.run)(check)
            except Verdict as verdict:  # the check took the host with it
                self._outcomes[check.id] = verdict.outcome
                self._host.close()
                self._host = Host(self.options)
        return self._outcomes[check.id]

    def _explained(self, check: Check, outcome: Outcome) -> str:
        options = self.options
        command = ["tensorbaton", "check", "--impl", options.implementation, "--only", check.id]
        command += ["--seed", str(options.seed), *(["--full"] if options.full else [])]
        command += ["--device", options.device] if options.device != "cpu" else []
        command += ["--transport", options.transport] if options.transport else []
        fields = {"Rule": check.rule, "Expected": outcome.expected, "Seen": outcome.seen}
        fields["Rerun"] = shlex.join(command)
        lines = [
            f"{label + ':':<10}{textwrap.indent(text, ' ' * 10).lstrip()}" for label, text in fields.items()
        ]
        return "\n".join([*lines, "", outcome.evidence]).rstrip()
