"""Turns one check into one result: whether it applies, how it ended, and what the user is told."""

import shlex
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path

from ..ranks.crews import Crews
from .devices import device_obstacle
from .host import Host
from .known_failures import KnownFailure, default_path, read_known
from .options import Options
from .registry import Check
from .results import Outcome, Result, Status, Verdict


class Suite:
    """The suite pointed at one implementation. Raises `BrokenImplementation` or `FormatError` when made."""

    def __init__(self, options: Options, known_path: Path | None = None, crews: Crews | None = None) -> None:
        self.options = options
        self._crews = crews or Crews()
        self._host = Host(options)
        self.description = self._host.description
        self.device = self._host.device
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
        self._crews.dismiss()
        self._host.close()

    def run(self, check: Check) -> Result:
        began = time.monotonic()
        outcome = self._obstacle(check) or self._outcome(check)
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
            transport=self._transport(check),
            detail=detail,
            seconds=round(time.monotonic() - began, 3),
        )

    def _transport(self, check: Check) -> str | None:
        if not check.ranks:
            return None
        if "segments.join" in check.needs:
            return "shm"
        launched = self._crews.given and "segments.from_mpi" in self.description.capabilities
        return self.description.transport(self.options.transport or ("mpi" if launched else None))

    def _execute(self, check: Check) -> Outcome:
        transport = self._transport(check)
        # Checks of `join` alone kill ranks, which no launcher would put up with.
        if transport == "mpi" or (transport and self._crews.given and "segments.join" not in check.needs):
            from ..ranks.checks import run_on_crews

            return run_on_crews(check, self.options, transport, self._crews)
        return self._host.run(check)

    def _unsupported(self, check: Check) -> str | None:
        if check.contract not in self.description.contracts:
            return f"the {check.contract} contract is not offered"
        needs = set(check.needs)
        if check.ranks:
            needs.add("segments.from_mpi" if self._transport(check) == "mpi" else "segments.join")
        missing = needs - self.description.capabilities
        return f"needs {', '.join(sorted(missing))}" if missing else None

    def _obstacle(self, check: Check) -> Outcome | None:
        if reason := self._unsupported(check):
            return Outcome(Status.UNSUPPORTED, seen=reason)
        if obstacle := device_obstacle(
            check.id, check.needs, check.gpu, self.options.device, self.description
        ):
            return obstacle
        for basic in filter(check.rests_on, self.selected):
            if not self._obstacle(basic) and self._outcome(basic).status.is_failure:
                return Outcome(Status.NOT_RUN, seen=f"it rests on {basic.id}, which does not pass")
        return None

    def _outcome(self, check: Check) -> Outcome:
        if check.id not in self._outcomes:
            try:
                self._outcomes[check.id] = self._execute(check)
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
        command += ["--transport", "mpi"] if self._transport(check) == "mpi" else []
        fields = {"Rule": check.rule, "Expected": outcome.expected, "Seen": outcome.seen}
        fields["Rerun"] = shlex.join(command)
        lines = [
            f"{label + ':':<10}{textwrap.indent(text, ' ' * 10).lstrip()}" for label, text in fields.items()
        ]
        return "\n".join([*lines, "", outcome.evidence]).rstrip()
