"""The end of a run: what was required, what is stale, the result file and the exit status."""

import dataclasses
import json
import subprocess
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from tensorbaton import __version__

from ..gpu import STAND_IN
from .files import write_atomically
from .implementations import display_name
from .known_failures import read_known, rewrite_known, stale_entries
from .options import Options
from .registry import load_checks
from .results import Result, Status

_FORMAT = 1


class Conclusion:
    def __init__(self, config: pytest.Config, records: list[dict[str, Any]], pytest_status: int) -> None:
        self._option = config.option
        self._options = Options.of(config)
        self._pytest_status = pytest_status
        judged = [record for record in records if "result" in record]
        self._about = judged[0] if judged else {}
        self._known_path = Path(self._about["known_path"]) if self._about.get("known_path") else None
        ids = [check.id for check in load_checks()]
        results = (Result(**{**one["result"], "status": Status(one["result"]["status"])}) for one in judged)
        self._results = sorted(results, key=lambda result: ids.index(result.id))
        known = read_known(self._known_path) if self._known_path and self._known_path.exists() else {}
        self._stale = stale_entries(known.values(), self._results, ids)
        self._unmet = [what for what in self._option.tb_require if not self._ran(what)]
        self._error = next((record["broken"] for record in records if "broken" in record), None)
        if not self._error and pytest_status == pytest.ExitCode.INTERRUPTED:
            self._error = "the run was interrupted"
        if not self._error and not self._unmet and not any(one.status.ran for one in self._results):
            reasons = Counter(one.detail for one in self._results)
            self._error = "no check ran" + "".join(f": {reason}" for reason, _ in reasons.most_common(1))

    def _ran(self, what: str) -> bool:
        return any(
            result.status.ran and what in (result.id, result.contract, result.transport, *result.needs)
            for result in self._results
        )

    @property
    def exit_status(self) -> int:
        if self._error:
            return pytest.ExitCode.INTERRUPTED
        if self._unmet or (self._stale and self._option.tb_strict_known and not self._option.tb_update_known):
            return pytest.ExitCode.TESTS_FAILED
        return self._pytest_status

    def write_files(self) -> None:
        if self._option.tb_update_known and self._known_path and not self._error:
            rewrite_known(self._known_path, self._results, self._stale)
        if self._option.tb_json:
            write_atomically(self._option.tb_json, json.dumps(self._document(), indent=1) + "\n")

    def _document(self) -> dict[str, Any]:
        options = self._options
        return {
            "format": _FORMAT,
            "implementation": display_name(options.implementation),
            "version": self._about.get("version"),
            "suite_version": __version__,
            "seed": options.seed,
            "full": options.full,
            "device": self._about.get("device", options.device),
            "transport": next((result.transport for result in self._results if result.transport), None),
            "datetime": datetime.now(UTC).isoformat(),
            "commit": current_commit(),
            "error": self._error,
            "notices": self._notices(),
            "checks": [dataclasses.asdict(result) for result in self._results],
        }

    def _notices(self) -> list[str]:
        notices = [f"required, but did not run: {what}" for what in self._unmet]
        if self._about.get("device") == STAND_IN:
            notices.append("not a GPU result: the CuPy in use has not loaded NVIDIA's driver")
        if self._option.tb_update_known and self._known_path and not self._error:
            added = sum(result.status.is_failure for result in self._results)
            return [*notices, f"rewrote {self._known_path}: {added} added, {len(self._stale)} removed"]
        stale = (f"stale entry in {self._known_path}: {id} ({why})" for id, why in self._stale.items())
        return [*notices, *stale]

    def summary(self) -> list[str]:
        if self._error:
            return [f"broken run: {self._error}"]
        counts = Counter(result.status for result in self._results)
        tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
        return [f"{display_name(self._options.implementation)}: {tally or 'no checks'}", *self._notices()]


def current_commit() -> str | None:
    try:
        return subprocess.check_output(
            ["git", "rev-parse", "HEAD"], stderr=subprocess.DEVNULL, text=True, timeout=30
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return None
