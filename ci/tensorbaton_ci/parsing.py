"""Turns the document in a stored file into a run. What is wrong with it is a `FormatError` that names the file."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from tensorbaton import FormatError
from tensorbaton_ci.runs import BenchRun, CheckRun, Machine, Parameter, Ratio, Run, TimedCase
from tensorbaton_ci.verdicts import CaseComparison, Comparison
from tensorbaton_conformance.results import CheckFile, Result, Status

FORMAT = 1

Document = dict[str, Any]
_T = TypeVar("_T")
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_Positive = Annotated[float, msgspec.Meta(gt=0, le=1e300)]
# pytest-benchmark has no mark for xdist, but workers leave their name in temporary paths and fixtures.
_XDIST_WORKER = re.compile(r"^gw\d+$|\bpopen-gw\d+\b")


class _Stats(msgspec.Struct):
    median: _Positive
    min: _Amount = 0
    q1: _Amount = 0
    q3: _Amount = 0
    rounds: _Amount = 0


class _Entry(msgspec.Struct):
    stats: _Stats
    name: str = ""
    fullname: str = ""
    group: Any = ""
    params: Document = {}
    extra_info: Document = {}


class _Ratio(msgspec.Struct):
    against: str
    seconds: _Positive
    ratio: _Positive
    kind: str = "peer"
    target: _Amount | None = None


class _Throughput(msgspec.Struct, frozen=True):
    value: _Amount | None = None
    unit: str = ""


class _Figures(msgspec.Struct):
    """The `extra_info` of our own cases."""

    id: str
    contract: str
    case: str = ""
    params: Document = {}
    implementation: str = ""
    device: str = "cpu"
    ranks: int = 1
    contended: bool = False
    oversubscribed: bool = False
    latency: dict[str, _Amount] = {}
    throughput: _Throughput = _Throughput()
    peak_memory: _Amount | None = None
    algorithm_bandwidth: _Amount | None = None
    bus_bandwidth: _Amount | None = None
    ratios: list[_Ratio] = []


class _Ours(msgspec.Struct):
    implementation: str = ""
    source: str = ""
    gate: Document = {}
    device: str = "cpu"
    failures: list[Result] = []


class _BenchFile(msgspec.Struct):
    benchmarks: list[Document]
    machine_info: Document = {}
    commit_info: Document = {}
    tensorbaton: _Ours = msgspec.field(default_factory=_Ours)
    complete: bool = False


class _TestFile(msgspec.Struct):
    """A JUnit file, as a history stores it."""

    junit: list[Result]
    file: str = ""
    error: str = ""
    commit: str = ""
    batch: str = ""
    complete: bool = False


def parse_run(document: Document, path: Path) -> Run:
    parse = _bench_run if "benchmarks" in document else _check_run if "checks" in document else _test_run
    try:
        time = _time(document.get("datetime")) or datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return parse(document, path, time)
    except (ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
        raise FormatError(f"{path}: {error}") from None


def _typed(fields: Any, kind: type[_T]) -> _T:
    return msgspec.convert(_without_nulls(fields), kind)


def _without_nulls(value: Any) -> Any:
    """A null counts as absent. Parameters are users' values, and single rounds are not read."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if not isinstance(value, dict):
        return value
    as_is = ("params", "data", "benchmarks")
    return {
        key: one if key in as_is else _without_nulls(one) for key, one in value.items() if one is not None
    }


def _check_run(document: Document, path: Path, time: datetime) -> CheckRun:
    _require_format(document)
    file = _typed(document, CheckFile)
    _require_unique(check.id for check in file.checks)
    # Version 0.1.0 did not say which notices had failed the run.
    complaints = file.complaints or [line for line in file.notices if line.startswith("required")]
    return CheckRun(
        path=path,
        time=time,
        commit=file.commit or "",
        error=file.error or ("" if file.checks else "no check ran"),
        checks=[*map(_completed, file.checks)],
        batch=time.isoformat(),
        complete=file.complete,
        implementation=file.implementation or "unnamed",
        source=file.source,
        version=str(file.version or ""),
        device=file.device or "",
        transport=file.transport or "",
        seed=file.seed,
        notices=[line for line in file.notices if line not in complaints],
        complaints=complaints,
    )


def _completed(check: Result) -> Result:
    """Version 0.1.0 had what was seen only as a part of the detail."""
    seen = check.seen
    if not seen and check.status is not Status.PASSED:
        seen = report_field(check.detail, "Seen") or check.detail
    return msgspec.structs.replace(check, contract=check.contract or check.id.partition(".")[0], seen=seen)


def report_field(detail: str, name: str) -> str:
    """The text after `Seen:`, say, in the report of a failure."""
    match = re.search(rf"^{name}: +(.*(?:\n {{10}}.*)*)", detail, re.MULTILINE)
    return match[1].replace("\n" + " " * 10, "\n") if match else ""


def _test_run(document: Document, path: Path, time: datetime) -> CheckRun:
    _require_format(document)
    file = msgspec.convert({key: value for key, value in document.items() if value is not None}, _TestFile)
    name = Path(file.file) if file.file else path
    return CheckRun(name, time, file.commit, file.error, file.junit, file.batch, file.complete, is_junit=True)


def _bench_run(document: Document, path: Path, time: datetime) -> BenchRun:
    file = _typed(document, _BenchFile)
    machine, commit, cases = file.machine_info, file.commit_info, []
    for number, entry in enumerate(file.benchmarks, 1):
        try:
            cases.append(parse_case(entry))
        except (FormatError, msgspec.ValidationError) as error:
            name = entry.get("fullname") or entry.get("name") or number
            raise FormatError(f"benchmark {name!r} is not as pytest-benchmark writes it: {error}") from None
    _require_unique(f"{case.subject} {case.id}".lstrip() for case in cases)
    commit_id = str(commit.get("id") or "")
    foreign = [entry for entry, case in zip(file.benchmarks, cases, strict=True) if not case.implementation]
    traces = [machine, *(entry.get(key) for entry in foreign for key in ("extra_info", "params"))]
    ours, gate = file.tensorbaton, _gate(file)
    return BenchRun(
        path=path,
        time=time,
        commit="" if commit_id in ("unversioned", "unknown") else commit_id,
        # Without a repository pytest-benchmark may put git's complaint here.
        commit_time=_time(commit["time"]) if str(commit.get("time"))[:4].isdigit() else None,
        dirty=bool(commit.get("dirty")),
        machine=_machine(machine),
        host=str(machine.get("node") or ""),
        python_version=str(machine.get("python_version") or ""),
        xdist=bool(machine.get("xdist")) or any(map(_names_xdist_worker, traces)),
        cases=cases,
        failures=ours.failures,
        implementation=ours.implementation or (cases[0].implementation if cases and gate else ""),
        source=ours.source,
        device=cases[0].device if cases and gate else ours.device,
        gate=gate,
        project=str(commit.get("project") or ""),
        complete=file.complete,
    )


def _gate(file: _BenchFile) -> Comparison | None:
    if file.tensorbaton.gate:
        return msgspec.convert(file.tensorbaton.gate, Comparison)
    # Version 0.1.0 stored each verdict with its case, and did not name the sides.
    figures = (entry.get("extra_info") or {} for entry in file.benchmarks)
    verdicts = [one["gate"] for one in figures if one.keys() >= {"format", "contract", "gate"}]
    return (
        Comparison("the old side", "", msgspec.convert(verdicts, list[CaseComparison])) if verdicts else None
    )


def _names_xdist_worker(fields: object) -> bool:
    return isinstance(fields, dict) and any(
        isinstance(value, str) and _XDIST_WORKER.search(value) for value in fields.values()
    )


def _machine(info: Document) -> Machine:
    def words(*values: object) -> str:
        return " ".join(str(value) for value in values if value)

    cpu = _typed(info.get("cpu", {}), Document)
    release = ".".join(str(info.get("python_version") or "").split(".")[:2])
    return Machine(
        cpu=words(cpu.get("brand_raw") or cpu.get("brand") or info.get("processor")),
        cores=_typed(cpu.get("count", 0), int) or None,
        system=words(info.get("system"), info.get("machine")),
        python=words(
            info.get("python_implementation"), release, info.get("free_threaded") and "free-threaded"
        ),
    )


def parse_case(fields: Document) -> TimedCase:
    entry = _typed(fields, _Entry)
    stats, full_name = entry.stats, entry.fullname or entry.name
    if not full_name:
        raise FormatError("it has no name")
    case = TimedCase(
        id=full_name,
        name=full_name.partition("[")[0],
        group=str(entry.group or ""),
        params=_parameters(entry.params),
        rounds=int(stats.rounds or 1),
        # A coarse clock gives some rounds no time at all, and nothing can be divided by that.
        minimum=stats.min or stats.median,
        q1=stats.q1 or stats.median,
        median=stats.median,
        q3=stats.q3 or stats.median,
    )
    if entry.extra_info.keys() >= {"format", "id", "contract"}:
        _require_format(entry.extra_info)
        ours = _typed(entry.extra_info, _Figures)
        case.id, case.name, case.group = ours.id, ours.case or ours.id.partition("[")[0], ours.contract
        case.params, case.ranks = _parameters(ours.params), ours.ranks
        case.implementation, case.device = ours.implementation, ours.device
        case.contended, case.oversubscribed = ours.contended, ours.oversubscribed
        case.p90, case.p99 = ours.latency.get("p90"), ours.latency.get("p99")
        case.peak_memory = ours.peak_memory
        case.throughput, case.throughput_unit = ours.throughput.value, ours.throughput.unit
        case.algorithm_bandwidth, case.bus_bandwidth = ours.algorithm_bandwidth, ours.bus_bandwidth
        case.ratios = [Ratio(**msgspec.structs.asdict(ratio)) for ratio in ours.ratios]
    return case


def _parameters(given: Document) -> Mapping[str, Parameter]:
    return {
        name: value if isinstance(value, str | int | float) and value == value else str(value)
        for name, value in given.items()
    }


def _time(text: Any) -> datetime | None:
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise FormatError(f"{text!r:.60} should be an ISO 8601 time") from None
    # Before version 5, pytest-benchmark wrote UTC without saying so.
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _require_format(holder: Document) -> None:
    if (found := holder.get("format")) != FORMAT:
        raise FormatError(
            f"it is in format {found!r:.60}, and this version of tensorbaton reads format {FORMAT}"
        )


def _require_unique(ids: Iterable[str]) -> None:
    for name, count in Counter(ids).most_common(1):
        if count > 1:
            raise FormatError(f"{name!r} occurs {count} times")
