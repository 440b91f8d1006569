"""Turns stored files into runs. What is wrong with a file is a `FormatError` that names it."""

import fnmatch
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from tensorbaton import FormatError
from tensorbaton_ci.runs import BenchRun, Case, Check, CheckRun, Machine, Parameter, Ratio, Run
from tensorbaton_conformance.harness.results import Status

FORMAT = 1
MAX_BYTES = 1 << 30

Document = dict[str, Any]
_T = TypeVar("_T")
_KINDS = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}
# pytest-benchmark has no mark for xdist, but workers leave their name in temporary paths and fixtures.
_XDIST_WORKER = re.compile(r"^gw\d+$|\bpopen-gw\d+\b")


def read_run(path: Path) -> Run:
    return parse_run(read_document(path), path)


def run_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file, and the JSON files at any depth of each folder, except hidden ones."""
    for path in paths:
        if path.is_dir():
            # Not `rglob`, which raises when another job removes its hidden scratch folder.
            for folder, inner, names in os.walk(path):
                inner[:] = sorted(name for name in inner if name[0] != ".")
                yield from (Path(folder, name) for name in sorted(fnmatch.filter(names, "[!.]*.json")))
        else:
            yield path


def read_document(path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path}: larger than the limit of 1 GiB")
    content = path.read_bytes()
    if not content.strip():
        raise FormatError(f"{path}: the file is empty; its run was cut off, timed nothing or used xdist")
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        if not error.doc.lstrip().startswith(("{", "[")):
            cause = "not JSON"
        elif error.doc.count("{") > error.doc.count("}") or error.pos >= len(error.doc.rstrip()):
            cause = f"cut off (truncated) after {len(content):,} bytes, so not valid JSON"
        else:
            cause = "not valid JSON"
        raise FormatError(f"{path}: {cause} ({error})") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: not JSON text ({error})") from None
    if not isinstance(document, dict) or not ("benchmarks" in document or "checks" in document):
        raise FormatError(
            f"{path}: neither a pytest-benchmark file nor a check file: it has no 'benchmarks' or 'checks'"
        )
    return document


def parse_run(document: Document, path: Path) -> Run:
    try:
        time = _time(document, "datetime") or datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return (_bench_run if "benchmarks" in document else _check_run)(document, path, time)
    except (FormatError, OverflowError) as error:
        raise FormatError(f"{path}: {error}") from None


def _check_run(document: Document, path: Path, time: datetime) -> CheckRun:
    _require_format(document)
    checks = [_check(entry) for entry in _objects(document, "checks")]
    _require_unique(check.id for check in checks)
    return CheckRun(
        path=path,
        time=time,
        commit=_field(document, "commit", str, ""),
        implementation=_field(document, "implementation", str),
        version=str(document.get("version") or ""),
        device=_field(document, "device", str, ""),
        transport=_field(document, "transport", str, ""),
        seed=None if document.get("seed") is None else _field(document, "seed", int),
        error=_field(document, "error", str, "" if checks else "no check ran"),
        notices=[str(notice) for notice in _field(document, "notices", list, [])],
        checks=checks,
    )


def _check(entry: Document) -> Check:
    check_id, status = _field(entry, "id", str), _field(entry, "status", str)
    if status not in list(Status):
        raise FormatError(f"check {check_id!r} has the unknown status {status!r}")
    return Check(
        id=check_id,
        contract=_field(entry, "contract", str, check_id.partition(".")[0]),
        level=_field(entry, "level", str, ""),
        status=Status(status),
        rule=_field(entry, "rule", str, ""),
        upstream=_field(entry, "upstream", str, ""),
        detail=_field(entry, "detail", str, ""),
        seconds=_amount(entry, "seconds") or 0.0,
    )


def _bench_run(document: Document, path: Path, time: datetime) -> BenchRun:
    machine, commit = _field(document, "machine_info", dict, {}), _field(document, "commit_info", dict, {})
    entries = _objects(document, "benchmarks")
    cases = []
    for number, entry in enumerate(entries, 1):
        try:
            cases.append(_case(entry))
        except FormatError as error:
            name = entry.get("fullname") or entry.get("name") or number
            raise FormatError(f"benchmark {name!r} is not as pytest-benchmark writes it: {error}") from None
    _require_unique(f"{case.subject} {case.id}".lstrip() for case in cases)
    commit_id = str(commit.get("id") or "")
    foreign = [entry for entry, case in zip(entries, cases, strict=True) if not case.implementation]
    traces = [machine, *(entry.get(key) for entry in foreign for key in ("extra_info", "params"))]
    return BenchRun(
        path=path,
        time=time,
        commit="" if commit_id in ("unversioned", "unknown") else commit_id,
        # Without a repository pytest-benchmark may put git's complaint here.
        commit_time=_time(commit, "time") if str(commit.get("time"))[:4].isdigit() else None,
        dirty=bool(commit.get("dirty")),
        machine=_machine(machine),
        host=str(machine.get("node") or ""),
        python_version=str(machine.get("python_version") or ""),
        xdist=bool(machine.get("xdist")) or any(map(_names_xdist_worker, traces)),
        cases=cases,
    )


def _names_xdist_worker(fields: object) -> bool:
    return isinstance(fields, dict) and any(
        isinstance(value, str) and _XDIST_WORKER.search(value) for value in fields.values()
    )


def _machine(info: Document) -> Machine:
    def words(*values: object) -> str:
        return " ".join(str(value) for value in values if value)

    cpu = _field(info, "cpu", dict, {})
    release = ".".join(str(info.get("python_version") or "").split(".")[:2])
    return Machine(
        cpu=words(cpu.get("brand_raw") or cpu.get("brand") or info.get("processor")),
        cores=_field(cpu, "count", int, 0) or None,
        system=words(info.get("system"), info.get("machine")),
        python=words(
            info.get("python_implementation"), release, info.get("free_threaded") and "free-threaded"
        ),
    )


def _case(entry: Document) -> Case:
    stats = _field(entry, "stats", dict)
    median = _amount(stats, "median")
    if not median:
        raise FormatError("it has no median above zero")
    full_name = _field(entry, "fullname", str, "") or _field(entry, "name", str)
    case = Case(
        id=full_name,
        name=full_name.partition("[")[0],
        group=str(entry.get("group") or ""),
        params=_parameters(entry),
        rounds=int(_amount(stats, "rounds") or 1),
        # A coarse clock gives some rounds no time at all, and nothing can be divided by that.
        minimum=_amount(stats, "min") or median,
        q1=_amount(stats, "q1") or median,
        median=median,
        q3=_amount(stats, "q3") or median,
    )
    extra = _field(entry, "extra_info", dict, {})
    if all(key in extra for key in ("format", "id", "contract")):
        _add_ours(case, extra)
    return case


def _add_ours(case: Case, extra: Document) -> None:
    _require_format(extra)
    latency, throughput = _field(extra, "latency", dict, {}), _field(extra, "throughput", dict, {})
    case.id = _field(extra, "id", str)
    case.name = _field(extra, "case", str, case.id.partition("[")[0])
    case.group = _field(extra, "contract", str)
    case.params = _parameters(extra)
    case.implementation = _field(extra, "implementation", str, "")
    case.device = _field(extra, "device", str, "cpu")
    case.ranks = _field(extra, "ranks", int, 1)
    case.contended = _field(extra, "contended", bool, False)
    case.oversubscribed = _field(extra, "oversubscribed", bool, False)
    case.p90, case.p99 = _amount(latency, "p90"), _amount(latency, "p99")
    case.throughput, case.throughput_unit = _amount(throughput, "value"), _field(throughput, "unit", str, "")
    case.peak_memory = _amount(extra, "peak_memory")
    case.algorithm_bandwidth = _amount(extra, "algorithm_bandwidth")
    case.bus_bandwidth = _amount(extra, "bus_bandwidth")
    case.ratios = [_ratio(entry) for entry in _objects(extra, "ratios")] if extra.get("ratios") else ()


def _ratio(entry: Document) -> Ratio:
    against, seconds, ratio = (
        _field(entry, "against", str),
        _amount(entry, "seconds"),
        _amount(entry, "ratio"),
    )
    if not seconds or not ratio:
        raise FormatError(f"its ratio to {against!r} lacks 'seconds' or 'ratio'")
    return Ratio(against, _field(entry, "kind", str, "peer"), seconds, ratio, _amount(entry, "target"))


def _parameters(holder: Document) -> Mapping[str, Parameter]:
    return {
        name: value if isinstance(value, str | int | float) and value == value else str(value)
        for name, value in _field(holder, "params", dict, {}).items()
    }


def _field(holder: Document, key: str, kind: type[_T], default: _T | None = None) -> _T:
    """`holder[key]`, which may be absent or null only if there is a default."""
    value = holder.get(key)
    if isinstance(value, kind):
        return value
    if value is not None:
        raise FormatError(f"{key!r} should be {_KINDS[kind]}, not {value!r:.60}")
    if default is None:
        raise FormatError(f"{key!r} is missing")
    return default


def _amount(holder: Document, key: str) -> float | None:
    value = holder.get(key)
    if value is None:
        return None
    if type(value) not in (float, int) or not 0 <= value < math.inf:
        raise FormatError(f"{key!r} should be a finite number from 0 up, not {value!r:.60}")
    return float(value)


def _objects(holder: Document, key: str) -> list[Document]:
    entries = _field(holder, key, list)
    if not all(isinstance(entry, dict) for entry in entries):
        raise FormatError(f"{key!r} should be a list of objects")
    return entries


def _time(holder: Document, key: str) -> datetime | None:
    text = _field(holder, key, str, "")
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise FormatError(f"{key!r} should be an ISO 8601 time, not {text!r:.60}") from None
    # Before version 5, pytest-benchmark wrote UTC without saying so.
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _require_format(holder: Document) -> None:
    if (found := _field(holder, "format", int)) != FORMAT:
        raise FormatError(f"it is in format {found}, and this version of tensorbaton reads format {FORMAT}")


def _require_unique(ids: Iterable[str]) -> None:
    for name, count in Counter(ids).most_common(1):
        if count > 1:
            raise FormatError(f"{name!r} occurs {count} times")
