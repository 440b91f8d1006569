"""A whole gate, from what was asked to the comparison."""

import functools
import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from rich.console import Console

from tensorbaton_benchmarks.benchmark_file import document, timing_stats
from tensorbaton_conformance.conclusion import listed
from tensorbaton_conformance.files import write_output
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import BrokenRun, Outcome, Status
from tensorbaton_conformance.runner import why_broken
from tensorbaton_conformance.settings import load_settings
from tensorbaton_conformance.workers.agent import Rank
from tensorbaton_conformance.workers.forking import ForkServer
from tensorbaton_conformance.workers.launcher import given_launch
from tensorbaton_conformance.workers.tree import Surroundings
from tensorbaton_conformance.workers.watch import Limits

from ..output.terminal import ProgressReport, Terminal, progress
from ..policy import Policy
from ..verdicts import CaseComparison, Comparison, SpeedVerdict
from .project import Project, SharedBuild, differ, places
from .rounds import Contest, settle
from .sessions import Side
from .survey import Survey

_DEFAULTS = Policy(default=0.05, contended=0.15)
_NARROWED = (
    "pytest's settings or environment left it out. Choose benchmarks with pytest's arguments, after --"
)


@dataclass(frozen=True)
class Request:
    arguments: Sequence[str]
    """pytest's."""
    ref: str | None = None
    old_arguments: Sequence[str] = ()
    """Without `ref`, the sides differ only in their arguments."""
    names: tuple[str, str] = ("", "")
    """What to call those sides."""
    threshold: str | None = None
    ours: Options | None = None
    """What our own cases run with, if the benchmarks are those."""


@dataclass(frozen=True)
class _Answer:
    comparison: Comparison
    entries: list[dict[str, Any]]
    """The new side's timings, for a benchmark file."""
    failures: dict[str, Outcome]


def run_gate(request: Request, json_path: Path | None) -> Comparison:
    """The work is done below a reaper, which ends every process and then removes the copies, however this one ends."""
    if (launch := given_launch()) and launch.size > 1:
        raise BrokenRun("run the gate without mpirun: it starts each side's ranks itself")
    keeper = ForkServer(Surroundings(show_output=True))
    try:
        ran = keeper.run(functools.partial(_guarded, request, keeper.folder.resolve()), Limits(math.inf))
    finally:
        keeper.kill()
        Console(stderr=True).show_cursor()  # a progress bar that is killed leaves it hidden
    if ran.troubled():
        raise RuntimeError(ran.trouble())
    answer: _Answer | str = ran.ranks[0].value
    if isinstance(answer, str):
        raise BrokenRun(answer)
    for id, outcome in answer.failures.items():
        Terminal().failure(f"{outcome.status.upper()} {id}", outcome.explained())
    if json_path:
        stored = msgspec.to_builtins(answer.comparison)
        write_output(json_path, document(answer.entries, answer.failures, request.ours, gate=stored))
    return answer.comparison


def _guarded(request: Request, scratch: Path, rank: Rank) -> _Answer | str:
    try:
        with progress("Comparing") as report:
            return _gate(request, scratch, report)
    except (OSError, ValueError) as error:
        return str(error)


def _gate(request: Request, scratch: Path, report: ProgressReport) -> _Answer:
    settings = load_settings()
    policy = Policy.from_settings(settings, _DEFAULTS).overridden(request.threshold)
    project = None
    warnings: list[str]
    if request.ref is None:
        new = Survey(Side(request.names[1], request.arguments, scratch)).take(report)
        old = Survey(Side(request.names[0], request.old_arguments, scratch)).take(report)
        origins, warnings = request.names, []
    else:
        project = Project(request.ref, scratch, _patterns(settings), _adapter(request.ours))
        build = _build(settings)
        try:
            old, new, origins, warnings = _against_commit(request, project, build, report)
        except SharedBuild:
            if build or not project.usual_build:
                raise
            old, new, origins, warnings = _against_commit(request, project, project.usual_build, report)

    contests = _contests(old, new, policy)
    if request.ours:
        contests = _offered(contests, request, warnings)
    if addresses := old.addresses or new.addresses:
        for contest in contests:
            contest.apart = f"the benchmarks listen on {addresses[0]}"
    settle((old, new), contests, report)

    skipped = [one for one in contests if one.skipped]
    contests = [one for one in contests if one not in skipped]
    warnings += _by_reason("not run, as", {one.id: one.outcomes[1].seen for one in skipped})
    warnings += _by_reason(
        "timed one side at a time, which is noisier, as",
        {one.id: one.apart for one in contests if one.apart and one.comparable},
    )
    cases = [_conclusion(one, bool(project and project.is_newer(one.id, one.files[1]))) for one in contests]
    cases += [CaseComparison(id, SpeedVerdict.MISSING, note=_NARROWED) for id in new.left_out()]
    failures = {one.id: one.outcomes[1] for one in contests if one.outcomes[1].status.is_failure}
    for name, outcome in _uncollected(new, warnings).items():
        failures[name] = outcome
        cases.append(CaseComparison(name, SpeedVerdict.FAILED, note=f"new: {_in_words(outcome)}"))
    if unseen := project and not request.ours and project.unseen_benchmarks(new):
        advice = "where there seem to be benchmarks: name them after --"
        warnings.append(f"pytest did not collect {listed(unseen)}, {advice}")
    if not cases and not skipped:
        raise BrokenRun("; ".join(["pytest found no test that takes the `benchmark` fixture", *warnings]))
    undecided = any(case.verdict is SpeedVerdict.INCOMPARABLE for case in cases)
    entries = [_entry(one, case) for one, case in zip(contests, cases, strict=False) if one.comparable]
    return _Answer(Comparison(*origins, cases, warnings, undecided=undecided), entries, failures)


def _against_commit(
    request: Request, project: Project, build: tuple[str, Path] | None, report: ProgressReport
) -> tuple[Survey, Survey, tuple[str, str], list[str]]:
    report(0, 1, "building" if build else "copying")
    project.copy(build)
    new = Survey(project.new_side(request.arguments)).take(report)
    files = list(dict.fromkeys(new.collected.cases.values()))
    old = Survey(project.old_side(request.arguments, files, new.collected.rootdir))
    if files:
        _survey_old(old, new, report)
    used = [project.prove(one) for one in (old, new)]
    if any(one.status is Status.PASSED for one in new.outcomes.values()) and not used[1]:
        raise BrokenRun(
            f"the benchmarks run no code of {project.root} besides their own files, so old and new would both come "
            "from the same place. If the code lies among the benchmarks, set [tool.tensorbaton] benchmark-files"
        )
    before, after = (
        ": ".join(filter(None, [one.side.origin, places(own)]))
        for one, own in zip((old, new), used, strict=True)
    )
    return old, new, (before, after), project.remarks(new.loaded) if files else []


def _survey_old(old: Survey, new: Survey, report: ProgressReport) -> None:
    """pytest gives up if it cannot find a test that is named by its id, so there is a second try with their files."""
    failed = [id for id, outcome in new.outcomes.items() if outcome.status.is_failure]
    cases = {id: _counterpart(file, new.side, old.side) for id, file in new.collected.cases.items()}
    for only in [{}, cases] if any("::" in argument for argument in new.side.arguments) else [{}]:
        try:
            old.take(report, failed, only).error = None
            return
        except BrokenRun as error:
            old.error = Outcome(Status.FAILED, "the tests to start", str(error))


def _patterns(settings: dict[str, Any]) -> list[str] | None:
    patterns = settings.get("benchmark-files")
    if patterns is not None and not (
        isinstance(patterns, list) and all(isinstance(one, str) for one in patterns)
    ):
        raise BrokenRun(
            f"[tool.tensorbaton] benchmark-files must be a list of paths or patterns, not {patterns!r}"
        )
    return patterns


def _build(settings: dict[str, Any]) -> tuple[str, Path] | None:
    if not isinstance(command := settings.get("build", ""), str):
        raise BrokenRun(f"[tool.tensorbaton] build must be a shell command, not {command!r}")
    return (command, Path()) if command else None


def _adapter(ours: Options | None) -> list[Path]:
    """An adapter that is newer than the commit can still wrap the old code."""
    return (
        [Path(f"{ours.implementation}{end}").resolve() for end in ("", ".py", "/__init__.py")] if ours else []
    )


def _contests(old: Survey, new: Survey, policy: Policy) -> list[Contest]:
    contests = []
    for id, file in (old.collected.cases | new.collected.cases).items():
        files = (_counterpart(file, new.side, old.side), _counterpart(file, old.side, new.side))
        outcomes = old.outcome(id, files[0]), new.outcome(id, files[1])
        # A case that only the old side has was lost by a change to the code, unless its test has changed.
        if id in new.collected.cases or not (outcomes[1].status.is_failure or differ(*files)):
            contests.append(Contest(id, files, outcomes, functools.partial(policy.threshold, id)))
    return contests


def _counterpart(file: Path, source: Side, target: Side) -> Path:
    if source.tree and target.tree and file.is_relative_to(source.tree):
        return target.tree / file.relative_to(source.tree)
    return file


def _offered(contests: list[Contest], request: Request, warnings: list[str]) -> list[Contest]:
    """Of our own cases, those of the contracts and capabilities that either side offers."""
    assert request.ours is not None
    either = {one.id: one.outcomes[0 if one.outcomes[0].status is Status.PASSED else 1] for one in contests}
    if problem := why_broken(request.ours.only, {id: (one.status, one.seen) for id, one in either.items()}):
        raise BrokenRun(problem)
    contests = [one for one in contests if either[one.id].status is not Status.UNSUPPORTED]
    # Two implementations may well offer different things. A later commit may not drop one unnoticed.
    lacking = [
        one for one in contests if one.outcomes[1].status is Status.UNSUPPORTED and request.ref is None
    ]
    if lacking:
        warnings.append(
            f"{request.ours.implementation} cannot run, so not compared: {listed([one.id for one in lacking])}"
        )
    return [one for one in contests if one not in lacking]


def _uncollected(new: Survey, warnings: list[str]) -> dict[str, Outcome]:
    """The files that may hold benchmarks and cannot be collected. Those that were skipped are named."""
    failures = {}
    for place, outcome in new.collected.errors.items():
        if place.is_dir() or b"benchmark" in place.read_bytes():
            outcome = replace(
                outcome, seen=new.side.plain(outcome.seen), evidence=new.side.plain(outcome.evidence)
            )
            if outcome.status.is_failure:
                failures[new.side.plain(str(place))] = outcome
            else:
                warnings.append(f"not run, as {outcome.seen}: {new.side.plain(str(place))}")
    return failures


def _by_reason(words: str, reasons: dict[str, str]) -> list[str]:
    return [
        f"{words} {reason}: {listed([id for id in reasons if reasons[id] == reason])}"
        for reason in dict.fromkeys(reasons.values())
    ]


def _conclusion(contest: Contest, is_newer: bool) -> CaseComparison:
    id, (old, new) = contest.id, contest.outcomes
    if new.status is not Status.PASSED:
        verdict = SpeedVerdict.FAILED if new.status.ran else SpeedVerdict.MISSING
        return CaseComparison(id, verdict, note=f"new: {_in_words(new)}")
    if old.status is not Status.PASSED:
        verdict = SpeedVerdict.INCOMPARABLE if old.status.ran and not is_newer else SpeedVerdict.ADDED
        return CaseComparison(id, verdict, note=f"old: {_in_words(old)}")
    found = contest.evidence
    return CaseComparison(
        id,
        found.verdict,
        statistics.fmean(found.old),
        statistics.fmean(found.new),
        found.estimate,
        found.threshold,
        detectable=found.detectable,
        rounds=len(found.old),
        calls=max(new.calls for _, new in contest.rounds),
        grew=contest.grew,
    )


def _in_words(outcome: Outcome) -> str:
    expected = f"expected {outcome.expected}; seen: " if outcome.status.is_failure else ""
    return f"{outcome.status}; {expected}{outcome.seen}"


def _entry(contest: Contest, case: CaseComparison) -> dict[str, Any]:
    entry: dict[str, Any] = json.loads(contest.outcomes[1].value)
    entry["stats"] = timing_stats([sample for _, new in contest.rounds for sample in new.samples])
    entry["extra_info"]["gate"] = msgspec.to_builtins(case)
    if entry["extra_info"].get("id") == contest.id:
        del entry["extra_info"]["latency"]  # the gate does not time single calls
    return entry
