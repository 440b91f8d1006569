"""The scheduler beside frontrun and interleave-test, in one run: bugs found, false alarms, and speed.

    python tests/systems/races/peers.py [--schedules 200] [--limit 20] [NAME ...]

Each tool gets the same programs and the same number of schedules, with each search in a process of its own. A search
that stalls, crashes or runs past the limit finds nothing, and is counted apart from false alarms. frontrun steers only
the workers that it is handed, so it is given those of a program's `together`, and cannot run the other programs.
"""

import argparse
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parents[2] / "scheduling"))
import racy
from racy.common import together

TOOLS = ["tensorbaton", "interleave-test", "interleave-test pct", "frontrun", "frontrun random"]
SPEED = "speed"
SPEED_UP = 3


def locked_increments(fixed):
    """Three threads, with two increments each."""
    state, lock = SimpleNamespace(count=0), threading.Lock()

    def add():
        for _ in range(2):
            with lock:
                state.count += 1

    together(add, add, add)
    assert state.count == 6


class Paused:
    """A program stopped at its `together`, in the form that frontrun takes: workers, then a verdict."""

    def __init__(self, program, fixed):
        import greenlet

        def hand_over(*workers):
            greenlet.getcurrent().parent.switch(workers)

        program.__globals__["together"] = hand_over
        self._rest = greenlet.greenlet(lambda: program(fixed))
        self.workers = self._rest.switch()

    def holds(self):
        try:
            self._rest.switch()
        except Exception:
            return False
        return True


def search(tool, program, fixed, schedules):
    """Whether the tool accused the program, and how many schedules it ran."""
    if tool == "tensorbaton":
        from tensorbaton_conformance.scheduling import Session, explore

        start = time.process_time()
        with Session() as session:
            result = explore(session, lambda: program(fixed), schedules)
        return result.witness is not None, result.schedules, start
    if tool.startswith("interleave-test"):
        import interleave_test

        options = {"strategy": "pct"} if tool.endswith("pct") else {}
        start = time.process_time()
        result = interleave_test.explore(
            lambda: program(fixed), iterations=schedules, seed=0, raise_on_failure=False, **options
        )
        if result.failure and result.failure.kind == "hang":
            raise TimeoutError
        return not result.ok, result.schedules_run, start
    import frontrun

    count = len(Paused(program, fixed).workers)
    workers = [lambda paused, index=index: paused.workers[index]() for index in range(count)]
    options = {"strategy": "random", "max_attempts": schedules, "seed": 0}
    options = options if tool.endswith("random") else {"max_executions": schedules}
    start = time.process_time()
    try:
        result = frontrun.explore(lambda: Paused(program, fixed), workers, Paused.holds, **options)
    except (AssertionError, LookupError, ValueError, RuntimeError, OSError) as error:
        if isinstance(error, TimeoutError):
            raise
        return True, 0, start  # a worker's exception
    return result.property_holds is False, result.num_explored, start


def in_a_process(tool, name, fixed, schedules, limit):
    """ "accused", "passed" or "no verdict", and schedules per CPU second."""
    command = [sys.executable, __file__, "--one", tool, name, str(int(fixed)), str(schedules)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return "no verdict", 0.0
    verdict, _, rate = (done.stdout.splitlines() or [""])[-1].partition(" ")
    return (verdict, float(rate)) if verdict in ("accused", "passed") else ("no verdict", 0.0)


def one(tool, name, fixed, schedules):
    os.environ["FRONTRUN_ACTIVE"] = "1"  # what its launcher sets
    program = locked_increments if name == SPEED else racy.PROGRAMS[name]
    accused, count, start = search(tool, program, fixed == "1", int(schedules))
    print("accused" if accused else "passed", count / (time.process_time() - start), flush=True)
    os._exit(0)  # a tool may have left threads stuck


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(racy.PROGRAMS))
    parser.add_argument("--schedules", type=int, default=200)
    parser.add_argument("--limit", type=float, default=20, help="seconds for one search")
    arguments = parser.parse_args()
    counts = {tool: Counter() for tool in TOOLS}
    print(f"{'race / twin':42}", *(f"{tool:24}" for tool in TOOLS))
    for name in [name for name in arguments.names if name != SPEED]:
        cells = []
        for tool in TOOLS:
            racy_, twin = (
                in_a_process(tool, name, fixed, arguments.schedules, arguments.limit)[0] for fixed in (0, 1)
            )
            # To accuse both is not to have found the race.
            counts[tool].update(found=racy_ == "accused" and twin != "accused", false=twin == "accused")
            counts[tool].update(silent="no verdict" in (racy_, twin))
            cells.append(f"{racy_} / {twin}")
        print(f"{name:42}", *(f"{cell:24}" for cell in cells), flush=True)
    rates = {tool: in_a_process(tool, SPEED, True, 1000, 300) for tool in TOOLS}
    rates = {tool: rate if verdict == "passed" else 0.0 for tool, (verdict, rate) in rates.items()}
    print(f"\n{'':22}{'found':>8}{'false alarms':>14}{'no verdict':>12}{'schedules per CPU second':>26}")
    for tool, count in counts.items():
        print(f"{tool:22}{count['found']:8}{count['false']:14}{count['silent']:12}{rates[tool]:26.0f}")
    ours, *peers = TOOLS
    ratio = rates[ours] / max(rates[peer] for peer in peers)
    by_default = rates[ours] / max(rates["interleave-test"], rates["frontrun"])
    print(
        f"\nschedules per CPU second: {by_default:.1f}x the faster peer's default, {ratio:.1f}x the fastest setting"
    )
    behind = any(0 < counts[peer]["found"] >= counts[ours]["found"] for peer in peers)
    return int(behind or counts[ours]["false"] > 0 or ratio < SPEED_UP)


if __name__ == "__main__":
    sys.exit(one(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main())
