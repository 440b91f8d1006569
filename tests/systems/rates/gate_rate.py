"""The gate's own error rates, through `tensorbaton gate` on a sample project. It needs idle cores.

    python gate_rate.py                          every row, with its usual number of runs
    python gate_rate.py identical=10 threads=5   these rows, so many times each

It exits 1 if a row misses its target. With fewer runs than a target names, none may go wrong.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

MOST_SECONDS = 120


class Row(NamedTuple):
    title: str
    runs: int
    arguments: str
    work: float = 1
    busy: bool = False


ROWS = {
    "identical": Row("identical code, 20 cases", 50, ""),
    "busy": Row("identical code, 20 cases, one core busy", 50, "", busy=True),
    "thread": Row(
        "one thread, 5% slower, --threshold 3%", 10, "--threshold=3% -- -k test_arithmetic[2000]", 1.05
    ),
    "threads": Row("threads, 25% slower", 10, "-- -k test_pipeline[2]", 1.25),
    "ranks": Row("ranks, 25% slower", 10, "-- -k test_round", 1.25),
}


@contextlib.contextmanager
def sample_project():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "sample")
        shutil.copytree(Path(__file__).with_name("gated"), root, ignore=shutil.ignore_patterns("__pycache__"))
        (root / "speed.py").rename(root / "test_speed.py")
        for command in (
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.org commit -qm old",
        ):
            subprocess.run(["git", *command.split()], cwd=root, check=True, timeout=60)
        yield root


@contextlib.contextmanager
def spinning(wanted):
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass" if wanted else ""])
    try:
        yield
    finally:
        spinner.kill()
        spinner.wait()


def gate(root, name, row):
    path, began = root.with_name("gate.json"), time.monotonic()
    command = [
        sys.executable,
        "-P",
        "-m",
        "tensorbaton_ci",
        "gate",
        "HEAD",
        "--json",
        path,
        *row.arguments.split(),
    ]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=3600)
    seconds = time.monotonic() - began
    if done.returncode == 2:
        sys.exit(done.stderr)
    cases = json.loads(path.read_text())["tensorbaton"]["gate"]["cases"]
    notable = [
        f"{one['id'].partition('::')[2]} {one['verdict']} {(one['estimate'] or {}).get('ratio', 0):.3f} {one['note']}"
        for one in cases
        if one["verdict"] != "same" or row.work != 1
    ]
    rounds = [one["rounds"] for one in cases]
    told = f"{name}: status {done.returncode} after {seconds:.0f} s and {min(rounds)} to {max(rounds)} rounds"
    print(told, *map(str.strip, notable), sep="; ", flush=True)
    return done.returncode, seconds, [one["verdict"] for one in cases]


def measure(name, count):
    """A line for the table, and whether the target was met."""
    row = ROWS[name]
    with sample_project() as root, spinning(row.busy):
        library = root / "workloads.py"
        library.write_text(library.read_text().replace("WORK = 1.0", f"WORK = {row.work:.2f}"))
        statuses, seconds, verdicts = zip(*(gate(root, name, row) for _ in range(count)), strict=True)
    if row.work != 1:
        caught = verdicts.count(["slower"])
        line, met = f"caught in {caught} of {count} runs", 10 * caught >= 9 * count
    else:
        alarms, tally = count - statuses.count(0), dict(Counter(one for run in verdicts for one in run))
        line = (
            f"an alarm in {alarms} of {count} runs; {tally}; {min(seconds):.0f} to {max(seconds):.0f} s a run"
        )
        met = 50 * alarms <= count and (row.busy or max(seconds) < MOST_SECONDS)
    print(line := f"{row.title}: {line}{'' if met else ' (MISSES THE TARGET)'}", flush=True)
    return line, met


def main(*wanted):
    rows = [one.partition("=") for one in wanted or ROWS]
    if any(name not in ROWS or not (count or "1").isdecimal() for name, _, count in rows):
        sys.exit(f"{__doc__}\nThe rows are {', '.join(ROWS)}.")
    lines, met = zip(*(measure(name, int(count or ROWS[name].runs)) for name, _, count in rows), strict=True)
    print("", *lines, sep="\n")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
