"""Made-up run files, in the shapes that `check` and `bench` write."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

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


def save(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path
