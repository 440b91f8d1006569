"""Made-up run files, in the shapes that `check` and `bench` write."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

HOSTILE = (
    "</script><img src=x onerror=window.injected=1><a href='#x'>\"&amp;"
    " | `a` *b* _c_ [d](e) %{y} $f$ @g \x1b[2J\x00\ud800]]> [/bold]"
)


def moment(number):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=8 * number)).isoformat()


def commit(number):
    return hashlib.sha1(str(number).encode()).hexdigest()


def timing(name, median, spread=0.02, rounds=100, **stats):
    """A benchmark as any project's pytest-benchmark writes it, without raw data."""
    stats = {
        "min": median / (1 + 2 * spread),
        "q1": median / (1 + spread / 2),
        "median": median,
        "q3": median * (1 + spread / 2),
        "rounds": rounds,
    } | stats
    return {"group": None, "name": name, "fullname": f"test_speed.py::{name}", "params": None, "stats": stats}


def our_timing(case, median, params=None, peer=None, target=None, **extra):
    params = params or {}
    case_id = case + (f"[{','.join(f'{key}={value}' for key, value in params.items())}]" if params else "")
    ratios = (
        [
            {
                "against": "queue.Queue",
                "kind": "peer",
                "seconds": peer,
                "ratio": median / peer,
                "target": target,
            }
        ]
        if peer
        else []
    )
    extra_info = {
        "format": 1,
        "id": case_id,
        "case": case,
        "contract": case.partition(".")[0],
        "implementation": "reference",
        "params": params,
        "ranks": params.get("ranks", 1),
        "contended": False,
        "oversubscribed": False,
        "latency": {"p50": median, "p90": 1.2 * median, "p99": 2 * median},
        "throughput": {"value": 1 / median, "unit": "calls/s"},
        "peak_memory": 3 << 20,
        "ratios": ratios,
    }
    return timing(case_id, median) | {"extra_info": extra_info | extra}


def bench_run(timings, number=0, cpu="Example CPU", **machine):
    machine_info = {
        "node": "host",
        "system": "Linux",
        "machine": "x86_64",
        "python_implementation": "CPython",
        "python_version": "3.12.1",
        "cpu": {"brand_raw": cpu, "count": 4},
    }
    return {
        "machine_info": machine_info | machine,
        "commit_info": {"id": commit(number), "time": moment(number), "dirty": False},
        "benchmarks": list(timings),
        "datetime": moment(number),
        "version": "5.1.0",
    }


def check_run(statuses, number=0, implementation="reference", detail="expected: 1\nseen: 2", **fields):
    checks = [
        {"id": check_id, "level": "safety", "status": status, "detail": "" if status == "passed" else detail}
        for check_id, status in statuses.items()
    ]
    return {
        "format": 1,
        "implementation": implementation,
        "datetime": moment(number),
        "checks": checks,
    } | fields


def gate_run(ratios, number, against, **fields):
    """As `gate --json` writes it. A ratio of None is a case that was too noisy to judge."""
    cases = [
        {
            "id": f"test_speed.py::{name}",
            "verdict": "too noisy"
            if not ratio
            else "slower"
            if ratio > 1
            else "faster"
            if ratio < 1
            else "same",
            "old": 1e-3,
            "new": 1e-3 * (ratio or 1),
            "estimate": ratio and {"ratio": ratio, "low": ratio / 1.02, "high": ratio * 1.02},
            "threshold": 0.05,
        }
        | fields
        for name, ratio in ratios.items()
    ]
    gate = {"old": f"main ({commit(against)[:12]})", "new": "the working tree", "cases": cases}
    timings = [timing(name, 1e-3 * (ratio or 1)) for name, ratio in ratios.items()]
    return bench_run(timings, number) | {"tensorbaton": {"format": 1, "implementation": "", "gate": gate}}


def junit_run(outcomes, number=0, message="assert 1 == 2", detail="E  assert 1 == 2"):
    """The text of a JUnit file, as pytest writes it. An outcome is passed, failure, error, skipped or xfail."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="pytest", timestamp=moment(number))
    for test, outcome in outcomes.items():
        group, _, name = test.rpartition("::")
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name, time="0.25")
        if outcome == "xfail":
            ElementTree.SubElement(case, "skipped", type="pytest.xfail", message=message)
        elif outcome != "passed":
            ElementTree.SubElement(case, outcome, message=message).text = detail
    return ElementTree.tostring(root, "unicode")


def save(path, document):
    """A string is a JUnit file."""
    if isinstance(document, str):
        path = path.with_suffix(".xml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(document if isinstance(document, str) else json.dumps(document), "utf-8")
    return path
