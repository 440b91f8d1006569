"""The end of a run of checks, whoever started it: what the user must be told, the file and the exit status."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tensorbaton import __version__

from .description import Description
from .git import current_commit
from .gpu import STAND_IN, on_cpu
from .known_failures import read_known, rewrite_known, stale_entries
from .loading import display_name, source_of
from .options import Options
from .registry import load_checks
from .results import CheckFile, ExitStatus, Result, Status
from .runner import why_broken
from .suite import known_path


@dataclass
class CheckSession:
    """What a front has gathered. `conclude` judges it."""

    options: Options
    results: list[Result] = field(default_factory=list)
    description: Description | None = None
    device: str | None = None
    error: str | None = None
    notices: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)
    """Notices that fail the run."""

    def conclude(self) -> tuple[CheckFile, ExitStatus]:
        """It also rewrites the known failures, if that was asked for."""
        options, about = self.options, self.description
        ids = [check.id for check in load_checks()]
        results = sorted(self.results, key=lambda result: ids.index(result.id))
        unmet = [what for what in options.require if not any(_meets(result, what) for result in results)]
        complaints = [*self.complaints, *(f"required, but did not run: {what}" for what in unmet)]
        undecided = any(result.undecided for result in results)
        error = self.error
        if not error and not (complaints or undecided):
            error = why_broken(options.only, {one.id: (one.status, one.detail) for one in results})
        notices = [*self.notices, *_left_out(results)]
        notices += (
            f"{one.id} did not run: {one.detail}"
            for one in results
            if one.id in options.only and one.status is Status.UNSUPPORTED and not error
        )
        if self.device == STAND_IN:
            notices.append("not a GPU result: the CuPy in use has not loaded NVIDIA's driver")
        if about and not error:
            notices += map(about.not_offered, about.misspelt)
            if any(result.seen == "needs staging.capacity" for result in results):
                notices.append("no bound in entries was checked, since StagingMap does not take capacity=")
            path = known_path(options, about)
            stale = stale_entries(read_known(path).values(), results, ids)
            if options.update_known:
                rewrite_known(path, results, stale)
                added = sum(result.status.is_failure for result in results)
                notices.append(f"rewrote {path}: {added} added, {len(stale)} removed")
            else:
                lines = [f"stale entry in {path}: {id} ({why})" for id, why in stale.items()]
                (complaints if options.strict_known else notices).extend(lines)
        file = CheckFile(
            implementation=display_name(options.implementation),
            source=source_of(options.implementation),
            version=about.version if about else None,
            files=about.files if about else [],
            suite_version=__version__,
            seed=options.seed,
            full=options.full,
            device=self.device or options.device,
            transport=next((result.transport for result in results if result.transport), None),
            datetime=datetime.now(UTC).isoformat(),
            commit=current_commit(),
            error=error,
            notices=[*complaints, *notices],
            complaints=complaints,
            complete=len(results) == len(ids),
            checks=results,
        )
        if error:
            return file, ExitStatus.BROKEN
        if complaints or any(result.status.is_failure for result in results):
            return file, ExitStatus.FAILED
        return file, ExitStatus.UNDECIDED if undecided else ExitStatus.OK


def _meets(result: Result, what: str) -> bool:
    if what == result.id and result.status is Status.PASSED:
        return not result.seen  # a check that is required by name must run on all of its group sizes
    return result.status.ran and what in (result.id, result.contract, result.transport, *result.needs)


def _left_out(results: list[Result]) -> Iterator[str]:
    partial = (result for result in results if result.status is Status.PASSED and result.seen)
    return (f"passed, but {reason}: {ids}" for reason, ids in by_reason(partial).items())


def by_reason(results: Iterable[Result]) -> dict[str, str]:
    """For each detail, the checks that have it, in words."""
    groups = defaultdict(list)
    for result in results:
        groups[result.detail].append(result.id)
    return {reason: listed(ids) for reason, ids in groups.items()}


def listed(ids: list[str], most: int = 12) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most} more" if len(ids) > most else "")


def remarks(file: CheckFile) -> list[str]:
    """What a summary says besides the counts."""
    skipped = by_reason(result for result in file.checks if result.status is Status.NOT_RUN)
    lines = [f"not run, as {reason}: {ids}" for reason, ids in skipped.items()]
    if unsteered := [result.id for result in file.checks if result.unsteered]:
        where = "it waits in compiled code" if on_cpu(file.device or "cpu") else "it runs on a GPU"
        lines.append(f"not steered, as {where}, so on real threads: {listed(unsteered)}")
    return [*lines, *file.notices]


def steered_files(file: CheckFile) -> str:
    """In which files the checks switched threads, folder by folder."""
    folders = defaultdict(list)
    for path in sorted({Path(name) for result in file.checks for name in result.steered}):
        folders[path.parent].append(path.name)
    places = [
        str(folder / names[0]) if len(names) == 1 else f"{folder}/{{{','.join(names)}}}"
        for folder, names in folders.items()
    ]
    return f"Steered {', '.join(places)}" if places else ""
